// Einstein summation, as sums and matrix products of pairs of operands, from left to right.
#include <algorithm>
#include <cctype>
#include <map>
#include <string>

#include "builder/broadcast.h"
#include "builder/promotion.h"
#include "tilestitch/ops.h"

namespace tilestitch {

using namespace builder;

namespace {

/// One character for each axis. Those of an ellipsis are below the letters, and count from its end.
using Labels = std::string;

struct Term {
  Value array;
  Labels labels;
};

bool has(const Labels& labels, char label) { return labels.find(label) != Labels::npos; }

template <class Predicate>
Labels filter(Labels labels, Predicate keep) {
  std::erase_if(labels, [&](char label) { return !keep(label); });
  return labels;
}

Labels ellipsis_labels(int count) {
  Labels labels;
  for (int i = count; i > 0; --i) labels += static_cast<char>(i);
  return labels;
}

class Subscripts {
 public:
  Subscripts(const State& state, std::string_view text, const std::vector<Value>& operands)
      : state_(state), text_(text) {
    std::string rest = filter(text_, [](char c) { return c != ' '; });
    const std::size_t arrow = rest.find("->");
    const std::string result = arrow == std::string::npos ? "" : rest.substr(arrow + 2);
    rest = rest.substr(0, arrow) + ",";
    if (std::ranges::count(rest, ',') != std::ssize(operands)) {
      fail("they do not match the number of operands");
    }
    for (const Value& operand : operands) {
      const std::size_t comma = rest.find(',');
      add_input(rest.substr(0, comma), operand);
      rest.erase(0, comma + 1);
    }
    output = arrow == std::string::npos ? implicit_output() : explicit_output(result);
  }

  std::vector<Labels> inputs;
  Labels output;

 private:
  [[noreturn]] void fail(const Message& why) const {
    state_.fail(ErrorKind::Value, "einsum: bad subscripts '" + text_ + "': " + why);
  }

  Labels expand(std::string text, int ellipsis_rank) const {
    const std::size_t dots = text.find("...");
    if (dots != std::string::npos) text.erase(dots, 3);
    if (!std::ranges::all_of(text, [](unsigned char c) { return std::isalpha(c) != 0; })) {
      fail("each axis must be a letter");
    }
    return dots == std::string::npos ? text : text.insert(dots, ellipsis_labels(ellipsis_rank));
  }

  void add_input(const std::string& text, const Value& operand) {
    const int unnamed = std::max(operand.ndim() - static_cast<int>(expand(text, 0).size()), 0);
    inputs.push_back(expand(text, unnamed));
    if (std::ssize(inputs.back()) != operand.ndim()) {
      fail("'" + text + "' does not fit its operand: " + describe(operand, "that"));
    }
    ellipsis_rank_ = std::max(ellipsis_rank_, unnamed);
    all_ += inputs.back();
  }

  Labels implicit_output() const {
    Labels once =
        filter(all_, [&](char c) { return c >= 'A' && std::ranges::count(all_, c) == 1; });
    std::ranges::sort(once);
    return ellipsis_labels(ellipsis_rank_) + once;
  }

  Labels explicit_output(const std::string& text) const {
    Labels labels = expand(text, ellipsis_rank_);
    if (ellipsis_rank_ > 0 && labels == text) fail("the output needs an ellipsis");
    for (const char label : labels) {
      if (!has(all_, label) || std::ranges::count(labels, label) > 1) {
        fail("each letter of the output must appear in an input, and once in the output");
      }
    }
    return labels;
  }

  const State& state_;
  std::string text_;
  Labels all_;
  int ellipsis_rank_ = 0;
};

/// Takes the diagonal where a label repeats.
Term without_repeats(State& state, const Term& term) {
  const View& view = term.array.data().view;
  Labels labels;
  Extents extents;
  std::vector<Expr> strides;
  for (std::size_t axis = 0; axis < term.labels.size(); ++axis) {
    if (const std::size_t seen = labels.find(term.labels[axis]); seen != Labels::npos) {
      equal_length(
          state, extents[seen], view.axes[axis].extent,
          "einsum: a diagonal needs equal axes, but " + describe(term.array, "an operand"));
      strides[seen] = strides[seen] + view.strides[axis];
    } else {
      labels += term.labels[axis];
      extents.push_back(view.axes[axis].extent);
      strides.push_back(view.strides[axis]);
    }
  }
  const auto source = [&](const Position& at) {
    Position position;
    for (const char label : term.labels) position.push_back(at[labels.find(label)]);
    return position;
  };
  return {remap(term.array, extents, strides, source), labels};
}

/// The view with the axes `labels`; those that the term lacks have length 1.
Value arranged(const Term& term, const Labels& labels) {
  std::vector<std::optional<int>> order;
  for (const char label : labels) {
    const std::size_t axis = term.labels.find(label);
    order.push_back(axis == Labels::npos ? std::nullopt : std::optional(static_cast<int>(axis)));
  }
  return rearrange(term.array, order);
}

/// Sums over the labels that are not `needed`.
Term summed(State& state, const Term& term, const Labels& needed, DType dtype) {
  std::vector<int> axes;
  for (int axis = 0; axis < term.array.ndim(); ++axis) {
    if (!has(needed, term.labels[axis])) axes.push_back(axis);
  }
  if (axes.empty()) return term;
  return {as_array(state, reduce(Reduction::Sum, term.array, {.axis = axes, .dtype = dtype})),
          filter(term.labels, [&](char label) { return has(needed, label); })};
}

/// Stretches the last axes to `lengths` and makes them one.
Value merge_last(State& state, const Value& x, const Extents& lengths) {
  Shape shape = x.shape();
  shape.erase(shape.end() - std::ssize(lengths), shape.end());
  Shape stretched = shape;
  for (const Expr length : lengths) stretched.push_back(make_weak(state, length));
  const Value array = broadcast_to(x, stretched);
  if (lengths.size() == 1) return array;
  shape.push_back(make_weak(state, ir::product(state.pool(), lengths)));
  return reshape(copy(array), shape);
}

/// Multiplies two terms, and sums over the labels that they share and that are not `needed`.
Term contract(State& state, const Term& a, const Term& b, const Labels& needed, DType dtype) {
  const Labels inner = filter(a.labels, [&](char label) { return !has(needed, label); });
  const Labels only_a = filter(a.labels, [&](char label) { return !has(b.labels, label); });
  const Labels only_b = filter(b.labels, [&](char label) { return !has(a.labels, label); });
  const Labels all = filter(needed, [&](char label) { return has(a.labels + b.labels, label); });
  if (inner.empty()) {
    const std::vector<Value> operands{arranged(a, all), arranged(b, all)};
    return {as_array(state, call(Ufunc::Multiply, operands, {.dtype = dtype})), all};
  }
  // A label that neither term has gives the axis of length 1 that makes a vector a matrix.
  const char row = only_a.empty() ? '<' : only_a.back();
  const char column = only_b.empty() ? '>' : only_b.back();
  const Labels batch = filter(all, [&](char label) { return label != row && label != column; });
  const Extents lengths =
      broadcast(state, {arranged(a, inner), arranged(b, inner)}, "einsum, on the summed axes");
  const Value left = merge_last(state, arranged(a, batch + row + inner), lengths);
  const Value right = merge_last(state, arranged(b, batch + column + inner), lengths);
  const Term product{matmul(left, swapaxes(right, -1, -2), dtype), batch + row + column};
  return {arranged(product, all), all};
}

}  // namespace

Value einsum(std::string_view subscripts, const std::vector<Value>& operands) {
  State& state = state_of(operands);
  const Subscripts parsed(state, subscripts, operands);
  std::vector<Term> terms;
  DType result = DType::Bool;
  for (std::size_t i = 0; i < operands.size(); ++i) {
    terms.push_back(without_repeats(state, {as_array(state, operands[i]), parsed.inputs[i]}));
    result = promote(result, operands[i].dtype());
  }
  // NumPy gives a view where it has nothing to compute.
  if (terms.size() == 1 && terms[0].labels.size() == parsed.output.size()) {
    return scalar_if_possible(arranged(terms[0], parsed.output));
  }
  const DType dtype = is_half(result) ? DType::Float32 : result;
  Term total = terms.front();
  for (std::size_t i = 1; i < terms.size(); ++i) {
    Labels needed = parsed.output;
    for (std::size_t later = i + 1; later < terms.size(); ++later) {
      needed += filter(terms[later].labels, [&](char label) { return !has(needed, label); });
    }
    const Term left = summed(state, total, needed + terms[i].labels, dtype);
    const Term right = summed(state, terms[i], needed + left.labels, dtype);
    total = contract(state, left, right, needed, dtype);
  }
  const Value array = arranged(summed(state, total, parsed.output, dtype), parsed.output);
  const bool is_final = whole_buffer(array) != nullptr && dtype == result;
  return scalar_if_possible(is_final ? array : astype(array, result));
}

}  // namespace tilestitch

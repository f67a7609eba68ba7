#include "ir/interpreter.h"

#include <algorithm>
#include <bit>
#include <cmath>
#include <complex>
#include <cstring>
#include <numbers>
#include <numeric>

#include "ir/foreign_call.h"
#include "ir/interpreter_machine.h"

namespace tilestitch::ir {
namespace {

/// How many elements or statements pass between two looks for an interrupt.
constexpr i64 kPollPeriod = 1 << 14;

/// The label that a statement leaves to, if it does not just end.
using Jump = std::optional<Label>;
/// No statement has this label, so a jump to it ends the program.
constexpr Label kEnd = 0;

Scalar combined(Op op, Scalar a, Scalar b) { return evaluate(op, a.dtype, std::array{a, b}); }
Scalar converted(Scalar value, DType dtype) { return evaluate(Op::Cast, dtype, {&value, 1}); }

bool sorts_before(Scalar a, Scalar b) {
  if (is_float(a.dtype) && std::isnan(b.real)) return !std::isnan(a.real);
  return evaluate(Op::Less, DType::Bool, std::array{a, b}).integer != 0;
}

class Interpreter {
 public:
  Interpreter(const Function& function, const Arguments& arguments,
              const InterruptCheck& interrupted, const Communicate& communicate)
      : machine_(function, arguments),
        types_(function.signature.results),
        interrupted_(interrupted),
        communicate_(communicate) {}

  Jump run(const Block& block) {
    poll();
    for (const Stmt& stmt : block) {
      current_ = &stmt;
      if (const Jump jump = std::visit([&](const auto& node) { return step(node); }, stmt.node)) {
        return jump;
      }
    }
    return std::nullopt;
  }

  std::vector<Result> results;

 private:
  void poll() {
    if (++steps_ % kPollPeriod == 0 && interrupted_ && interrupted_()) {
      throw Error(ErrorKind::Interrupt, "interrupted");
    }
  }

  /// Calls `visit` at each point of `axes`, in row-major order.
  template <class Visit>
  void for_each_point(std::span<const Axis> axes, const Visit& visit) {
    poll();
    if (axes.empty()) return visit();
    const i64 extent = machine_.integer(axes.front().extent);
    for (i64 i = 0; i < extent; ++i) {
      machine_.bind(axes.front().var, Scalar::of_integer(i));
      for_each_point(axes.subspan(1), visit);
    }
  }

  Jump step(const Allocate& node) {
    machine_.allocate(node.buffer);
    return std::nullopt;
  }

  Jump step(const Release& node) {
    machine_.release(node.buffer);
    return std::nullopt;
  }

  Jump step(const Rebind& node) {
    machine_.rebind(node);
    return std::nullopt;
  }

  Jump step(const Let& node) {
    machine_.bind(node.var, machine_.value_for_let(node.value));
    return std::nullopt;
  }

  Jump step(const Compute& node) {
    // A Merge finds the points of its last axis together.
    const std::size_t apart = node.axes.size() - (node.kind == Compute::Kind::Merge ? 1 : 0);
    for_each_point(std::span(node.axes).first(apart), [&] { compute_point(node); });
    return std::nullopt;
  }

  Jump step(const Check& node) {
    for_each_point(node.axes, [&] {
      if (machine_.integer(node.condition) != 0) return;
      std::string message = current_->place + (current_->place.empty() ? "" : ": ") + node.text[0];
      for (std::size_t i = 0; i < node.values.size(); ++i) {
        message += std::to_string(machine_.integer(node.values[i])) + node.text[i + 1];
      }
      throw Error(node.kind, message);
    });
    return std::nullopt;
  }

  Jump step(const Exchange& node) {
    std::vector<ArrayRef> arrays;
    std::vector<i64> values;
    arrays.reserve(node.buffers.size());
    values.reserve(node.values.size());
    for (const Buffer* buffer : node.buffers) arrays.push_back(machine_.array_in(buffer));
    for (const Expr value : node.values) values.push_back(machine_.integer(value));
    communicate_(node, arrays, values);
    machine_.forget_loads();
    return std::nullopt;
  }

  Jump step(const Task& node) {
    std::vector<Scalar> arguments;
    for (const auto& [value, buffer] : node.arguments) {
      Scalar& argument = arguments.emplace_back(machine_.value(value));
      if (buffer == nullptr) continue;
      argument.integer = std::bit_cast<i64>(machine_.array_in(buffer).data) +
                         argument.integer * size_of(buffer->dtype);
    }
    const i64 address = machine_.integer(node.address);
    if (node.is_closure) {
      std::vector<abi::Word> words;
      for (const Scalar& argument : arguments) words.push_back({argument.integer});
      const auto* closure = std::bit_cast<const abi::Closure*>(address);
      closure->run(closure, words.data(), nullptr);
    } else {
      const Scalar result =
          call_foreign(address, std::span(arguments).subspan(node.returns ? 1 : 0), node.returns);
      if (node.returns)
        std::memcpy(std::bit_cast<void*>(arguments[0].integer), &result.integer, sizeof(i64));
    }
    machine_.forget_loads();
    return std::nullopt;
  }

  Jump step(const For& node) {
    const i64 count = machine_.integer(node.count);
    const Scalar step = machine_.value(node.step);
    Scalar value = machine_.value(node.start);
    for (i64 i = 0; i < count; ++i, value = combined(Op::Add, value, step)) {
      machine_.bind(node.var, value);
      if (const Jump jump = run(node.body)) return past(node.label, jump);
    }
    return std::nullopt;
  }

  Jump step(const Loop& node) {
    while (true) {
      if (const Jump jump = run(node.body)) return past(node.label, jump);
    }
  }

  Jump step(const Scope& node) { return past(node.label, run(node.body)); }
  static Jump step(const Exit& node) { return node.label; }
  Jump step(const If& node) {
    return run(machine_.integer(node.condition) != 0 ? node.yes : node.no);
  }

  Jump step(const Return& node) {
    for (const Output& output : node.outputs) {
      const DType dtype = types_[results.size()].dtype;
      Result& result = results.emplace_back(machine_.result(output));
      if (auto* array = std::get_if<Array>(&result)) array->dtype = dtype;
    }
    return kEnd;
  }

  Jump step(const Launch& node) {
    const i64 tiles = machine_.integer(node.tiles);
    for (i64 tile = 0; tile < tiles; ++tile) {
      machine_.bind(node.tile, Scalar::of_integer(tile));
      machine_.enter_task(node.accesses);
      run(node.body);
      machine_.leave_task();
    }
    return std::nullopt;
  }

  static Jump past(Label label, Jump jump) { return jump == label ? std::nullopt : jump; }

  void compute_point(const Compute& node) {
    using enum Compute::Kind;
    switch (node.kind) {
      case Scatter:
        if (machine_.integer(node.operands[1]) == 0) return;
        [[fallthrough]];
      case Map: return machine_.store(node.target, machine_.value(node.operands[0]));
      case Reduce:
      case Matmul: return reduce(node);
      case Scan: return scan(node);
      case Sort:
      case ArgSort: return sort(node);
      case Fourier:
      case InverseFourier: return transform(node);
      case Call: return call(node);
      case Compress: return compress(node);
      case Merge: return merge(node);
    }
  }

  // Sums are kept in double, so that the oracle is at least as accurate as any order of adding.
  void reduce(const Compute& node) {
    const DType dtype = node.target->dtype;
    const DType wide = is_float(dtype) && node.combine == Op::Add ? DType::Float64 : dtype;
    Scalar total = identity_of(node.combine, wide);
    for_each_point(node.inner, [&] {
      Scalar term = machine_.value(node.operands[0]);
      if (node.kind == Compute::Kind::Matmul) {
        term = combined(Op::Multiply, term, machine_.value(node.operands[1]));
      }
      total = combined(node.combine, total, converted(term, wide));
    });
    machine_.store(node.target, converted(total, dtype));
  }

  void scan(const Compute& node) {
    std::optional<Scalar> total;
    for_each_point(node.inner, [&] {
      const Scalar term = machine_.value(node.operands[0]);
      total = total ? combined(node.combine, *total, term) : term;
      machine_.store(node.target, *total);
    });
  }

  void call(const Compute& node) {
    std::vector<Scalar> arguments;
    for (const Expr e : std::span(node.operands).subspan(2)) arguments.push_back(machine_.value(e));
    const Scalar result = call_foreign(machine_.integer(node.operands[1]), arguments, node.returns);
    machine_.store(node.target, Scalar::of_integer(result.integer));
  }

  /// By the definition, term by term.
  void transform(const Compute& node) {
    const std::span inner(node.inner);
    std::vector<std::complex<double>> x;
    for_each_point(inner.first(1), [&] {
      x.emplace_back(machine_.value(node.operands[0]).real, machine_.value(node.operands[1]).real);
    });
    const i64 n = inner.size() == 2 ? machine_.integer(inner[1].extent) : std::ssize(x);
    if (inner.size() == 2) {
      x.front().imag(0);
      if (n % 2 == 0) x.back().imag(0);
      while (std::ssize(x) < n) x.push_back(std::conj(x[n - x.size()]));
    }
    const double turn =
        (node.kind == Compute::Kind::Fourier ? -2 : 2) * std::numbers::pi / static_cast<double>(n);
    std::vector<std::complex<double>> roots;
    for (i64 j = 0; j < n; ++j) roots.push_back(std::polar(1.0, turn * static_cast<double>(j)));
    i64 k = 0;
    for_each_point(inner.subspan(1, 1), [&] {
      std::complex<double> total;
      for (i64 j = 0; j < n; ++j) total += x[j] * roots[j * k % n];
      total *= machine_.value(node.operands[2]).real;
      ++k;
      bool is_first = true;
      for_each_point(inner.subspan(2), [&] {
        const double part = std::exchange(is_first, false) ? total.real() : total.imag();
        machine_.store(node.target, Scalar::of_real(part, node.target->dtype));
      });
    });
  }

  void compress(const Compute& node) {
    std::vector<Scalar> kept;
    for_each_point(std::span(node.inner).last(1), [&] {
      if (machine_.integer(node.operands[1]) != 0) kept.push_back(machine_.value(node.operands[0]));
    });
    std::size_t next = 0;
    for_each_point(std::span(node.inner).first(1),
                   [&] { machine_.store(node.target, kept.at(next++)); });
  }

  void sort(const Compute& node) {
    std::vector<Scalar> keys;
    for_each_point(node.inner, [&] { keys.push_back(machine_.value(node.operands[0])); });
    std::vector<i64> order(keys.size());
    std::iota(order.begin(), order.end(), 0);
    std::ranges::stable_sort(order, sorts_before, [&](i64 i) { return keys[i]; });
    auto next = order.begin();
    for_each_point(node.inner, [&] {
      const i64 i = *next++;
      machine_.store(node.target,
                     node.kind == Compute::Kind::Sort ? keys[i] : Scalar::of_integer(i));
    });
  }

  void merge(const Compute& node) {
    const Expr label = node.operands[node.operands.size() > 3 ? 3 : 0];
    std::vector<std::pair<Scalar, Scalar>> items;
    for_each_point(node.inner, [&] {
      items.emplace_back(machine_.value(node.operands[0]), machine_.value(label));
    });
    std::ranges::stable_sort(items, sorts_before, &std::pair<Scalar, Scalar>::first);
    for_each_point(std::span(node.axes).last(1), [&] {
      machine_.store(node.target, items[machine_.integer(node.operands[2])].second);
    });
  }

  Machine machine_;
  const std::vector<ResultType>& types_;
  const InterruptCheck& interrupted_;
  const Communicate& communicate_;
  const Stmt* current_ = nullptr;
  i64 steps_ = 0;
};

}  // namespace

std::vector<Result> interpret(const Function& function, const Arguments& arguments,
                              const InterruptCheck& interrupted, const Communicate& communicate) {
  Interpreter interpreter(function, arguments, interrupted, communicate);
  interpreter.run(function.body);
  return std::move(interpreter.results);
}

}  // namespace tilestitch::ir

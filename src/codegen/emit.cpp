// The emitter of the control program, which gathers the kernels as it meets them.
#include "codegen/emit.h"

#include <algorithm>
#include <set>

#include "codegen/function_printer.h"

namespace tilestitch::codegen {
namespace {

using namespace ir;

constexpr std::string_view kOpening = R"(
namespace tilestitch::tile {
using abi::Access, abi::Context, abi::Control, abi::Grid, abi::Kernel, abi::Range, abi::Status,
    abi::Word, abi::kPollBudget, abi::kWholeAxis;
)";

std::string piece(const std::string& text) { return cat(kOpening, text, "}\n"); }

SlotInfo::Kind kind_of(const Buffer& buffer) {
  if (buffer.storage == Buffer::Storage::Argument) return SlotInfo::Kind::Argument;
  return buffer.storage == Buffer::Storage::Slot ? SlotInfo::Kind::Carried
                                                 : SlotInfo::Kind::Temporary;
}

/// The items of `abi::ExchangeControl::sweeps`, each with its comma.
std::string sweeps_of(const Launch& launch, const std::vector<const Buffer*>& buffers) {
  VarSet moving{launch.tile};
  BufferMap<unsigned> axes;
  const auto moves = [&](Expr e) {
    return e->has_load || std::ranges::any_of(e->vars, [&](const Var* var) {
             return var->kind == Var::Kind::Axis || moving.contains(var);
           });
  };
  const auto note = [&](Expr element) {
    for (std::size_t axis = 0; axis < element->args.size(); ++axis) {
      if (moves(element->args[axis])) axes[element->buffer] |= 1U << axis;
    }
  };
  for_each_stmt(launch.body, [&](const Stmt& stmt) {
    if (const auto* let = stmt.as<Let>(); let && moves(let->value)) moving.insert(let->var);
    if (const auto* loop = stmt.as<For>(); loop && !(loop->count.is(1) && !moves(loop->start)))
      moving.insert(loop->var);
    std::ranges::for_each(reads_of(stmt), note);
    if (const auto* compute = stmt.as<Compute>()) note(compute->target);
  });
  std::string items;
  for (const Buffer* buffer : buffers) items += cat(axes[buffer], ", ");
  return items;
}

class ControlPrinter : public FunctionPrinter {
 public:
  ControlPrinter(const Function& function, const TilePrinter& print_tile)
      : print_tile_(print_tile) {
    executable_.signature = function.signature;
    for (const Buffer* argument : function.arguments) slot(argument);
    print(function.body);
  }

  Emitted finish() && {
    Sources sources;
    sources.kernels.resize(kernels_.size());
    std::string declarations;
    sources.device.resize(kernels_.size());
    for (const auto& [texts, number] : kernels_) {
      sources.kernels[number] = piece(cat("namespace k", number, " {\n", texts.first, "}\n"));
      sources.device[number] = texts.second;
    }
    for (std::size_t i = 0; i < kernels_.size(); ++i) {
      declarations += cat("namespace k", i, " { extern const Kernel kernel; }\n");
    }
    sources.control =
        piece(cat(declarations, "extern \"C\" [[gnu::visibility(\"default\")]] Status ",
                  abi::kEntryPoint, "(Control* control) {\n  i64 budget = kPollBudget;\n",
                  preamble_, text(), "  return Status::Ok;\n}\n"));
    executable_.steering_scalars.assign(steering_.begin(), steering_.end());
    return {std::move(sources),
            std::move(executable_),
            {read_arguments_.begin(), read_arguments_.end()}};
  }

 private:
  std::string outer_value(Expr leaf) override {
    if (leaf->op == Op::Stride) {
      return cat("control->strides(control, ", slot(leaf->buffer), ")[", leaf->value.integer, "]");
    }
    if (const auto found = arguments_.find(leaf); found != arguments_.end()) return found->second;
    const Var& var = *leaf->var;
    const bool size = var.kind == Var::Kind::Size;
    if (!size) steering_.insert(var.argument);
    const std::string name = new_name("a");
    preamble_ += cat("  const auto ", name, " = ",
                     size ? cat("control->shape(control, ", var.argument, ")[", var.axis, "]")
                          : from_word(cat("control->scalars[", var.argument, "]"), leaf->dtype),
                     ";\n");
    return arguments_[leaf] = name;
  }

  std::string load(Expr element) override {
    if (element->buffer->storage == Buffer::Storage::Control) return cells_.at(element->buffer);
    if (element->buffer->storage == Buffer::Storage::Argument) {
      read_arguments_.insert(element->buffer->argument);
    }
    const std::string index = table("i64", scalars(element->args));
    const std::string name = new_name("e");
    line(storage_type(element->dtype), " ", name, ";");
    call("read", slot(element->buffer), ", ", index, ", &", name);
    return cat("load(&", name, ")");
  }

  std::string stop_condition() const override { return "!control->proceed(control)"; }

  void print_action(const Stmt& stmt) override {
    std::visit(Overload{
                   [&](const Allocate& node) { print_allocate(node.buffer, stmt); },
                   [&](const Release& node) {
                     line("control->release(control, ", slot(node.buffer), ");");
                   },
                   [&](const Rebind& node) {
                     const std::string targets = slot_table(node.slots);
                     const std::string sources = slot_table(node.sources);
                     line("control->rebind(control, ", node.slots.size(), ", ", targets, ", ",
                          sources, ");");
                   },
                   [&](const Compute& node) {
                     const std::string value = scalar(node.operands[0]);
                     line(cells_.at(node.target->buffer), " = ", value, ";");
                   },
                   [&](const Check& node) {
                     print_test(node, cat("control->fail(control, ", add_error(stmt)));
                   },
                   [&](const Return& node) { print_return(node); },
                   [&](const Launch& node) { print_launch(node, stmt); },
                   [&](const Exchange& node) { print_exchange(node, stmt); },
                   [](const auto&) { throw InternalError("an unexpected statement in control"); },
               },
               stmt.node);
  }

  /// Calls a service that may end the launch.
  template <class... Parts>
  void call(std::string_view service, const Parts&... arguments) {
    line("if (!control->", service, "(control, ", arguments..., ")) return Status::Stop;");
  }

  std::string table(std::string_view type, const std::string& items) {
    if (items.empty()) return "nullptr";
    std::string name = new_name("v");
    line("const ", type, " ", name, "[] = {", items, "};");
    return name;
  }

  std::string slot_table(const std::vector<const Buffer*>& buffers) {
    std::vector<std::string> numbers;
    numbers.reserve(buffers.size());
    for (const Buffer* buffer : buffers) numbers.push_back(cat(slot(buffer)));
    return table("int", join(numbers));
  }

  int slot(const Buffer* buffer) {
    const auto [entry, added] = slots_.emplace(buffer, executable_.slot_count);
    if (added) {
      ++executable_.slot_count;
      executable_.slots.push_back({buffer->name, kind_of(*buffer), buffer->dtype});
    }
    return entry->second;
  }

  std::size_t add_origin(Origin origin) {
    executable_.origins.push_back(std::move(origin));
    return executable_.origins.size() - 1;
  }

  std::size_t add_error(const Stmt& stmt) {
    const Check& check = *stmt.as<Check>();
    ErrorSite& site = executable_.errors.emplace_back(ErrorSite{check.kind, check.text});
    if (!stmt.place.empty()) site.text[0].insert(0, stmt.place + ": ");
    return executable_.errors.size() - 1;
  }

  void print_allocate(const Buffer* buffer, const Stmt& stmt) {
    if (buffer->storage == Buffer::Storage::Control) {
      line(register_type(buffer->dtype), " ", cells_[buffer] = new_name("c"), "{};");
    } else if (buffer->storage == Buffer::Storage::Temporary) {
      const std::string shape = table("i64", scalars(buffer->shape));
      const std::size_t origin = add_origin({stmt.place, buffer->name, slot(buffer)});
      call("allocate", slot(buffer), ", ", origin, ", ", size_of(buffer->dtype), ", ",
           buffer->shape.size(), ", ", shape);
    }
  }

  void print_return(const Return& node) {
    for (std::size_t i = 0; i < node.outputs.size(); ++i) {
      const Output& output = node.outputs[i];
      if (!output.buffer) {
        const std::string word = to_word(scalar(output.scalar), output.scalar->dtype);
        line("control->return_scalar(control, ", i, ", ", word, ");");
        continue;
      }
      const std::string shape = table("i64", scalars(output.shape));
      const std::string strides = table("i64", scalars(output.strides));
      const std::string offset = scalar(output.offset);
      line("control->return_view(control, ", i, ", ", slot(output.buffer), ", ", offset, ", ",
           output.shape.size(), ", ", shape, ", ", strides, ");");
    }
    line("return Status::Ok;");
  }

  void print_launch(const Launch& launch, const Stmt& stmt) {
    const KernelSource kernel = emit_kernel(launch, print_tile_);
    const std::size_t number =
        kernels_.emplace(std::pair(kernel.text, kernel.device_text), kernels_.size()).first->second;
    open("");
    std::vector<std::string> words{cat("{", executable_.errors.size(), "}")};
    for (const Stmt* check : kernel.checks) add_error(*check);
    for (Expr value : kernel.parameters) words.push_back(to_word(scalar(value), value->dtype));
    const std::string parameters = table("Word", join(words));
    const std::string slots = slot_table(kernel.buffers);
    const std::string sizes = scalars({launch.tiles, launch.cost});
    const std::size_t origin = add_origin({.place = stmt.place,
                                           .kernel = static_cast<int>(number),
                                           .lines = stmt.fused,
                                           .caller = stmt.caller});
    line("const Grid grid{&k", number, "::kernel, ", origin, ", ", sizes, ", ", parameters, ", ",
         slots, "};");
    line("static const unsigned sweeps[] = {", sweeps_of(launch, kernel.buffers), "0};");
    line("static_cast<abi::ExchangeControl*>(control)->sweeps = sweeps;");
    call("emit", "&grid");
    close();
  }

  void print_exchange(const Exchange& exchange, const Stmt& stmt) {
    using enum dist::Site::Kind;
    const dist::Site& site = executable_.signature.sites[exchange.site];
    const std::size_t origin = executable_.origins.size();
    const auto add_tasks = [&](std::string_view part) {
      add_origin(
          {.place = stmt.place,
           .name = cat(site.name(), part),
           .lines = stmt.place.empty() ? std::vector<std::string>() : std::vector{stmt.place},
           .caller = stmt.caller});
    };
    add_tasks(site.kind < Put ? ": put and signal" : "");
    if (site.kind < Put) add_tasks(": receive");
    open("");
    const std::string values = table("i64", scalars(exchange.values));
    const std::string slots = slot_table(exchange.buffers);
    line("const abi::Exchange exchange{", exchange.site, ", ", origin, ", ", exchange.grain, ", ",
         slots, ", ", values, "};");
    line("if (!static_cast<abi::ExchangeControl*>(control)->exchange(control, &exchange)) ",
         "return Status::Stop;");
    close();
  }

  const TilePrinter& print_tile_;
  Executable executable_;
  std::map<std::pair<std::string, std::string>, std::size_t> kernels_;
  BufferMap<int> slots_;
  BufferMap<std::string> cells_;
  ExprMap<std::string> arguments_;
  std::set<int> steering_, read_arguments_;
  std::string preamble_;
};

}  // namespace

Emitted emit(const Function& function, const TilePrinter& print_tile) {
  return ControlPrinter(function, print_tile).finish();
}

}  // namespace tilestitch::codegen

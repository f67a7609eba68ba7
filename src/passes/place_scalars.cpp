// Decides where the scalars outside kernels live. One that steers the control program, or that
// needs no array, is a variable of the control program. Any other is a buffer of one element that
// tasks write and read, so that the control program need not wait for it.
#include <algorithm>

#include "passes/build.h"
#include "passes/passes.h"

namespace tilestitch::passes {
namespace {

using namespace ir;

void for_each_control_stmt(const Block& block, const std::function<void(const Stmt&)>& visit) {
  for (const Stmt& stmt : block) {
    visit(stmt);
    if (stmt.as<Launch>()) continue;
    for (const Block* inner : blocks_of(stmt)) for_each_control_stmt(*inner, visit);
  }
}

/// The cell that a statement stores, if it is a store that the control program could make.
const Buffer* stored_cell(const Stmt& stmt) {
  const auto* compute = stmt.as<Compute>();
  const bool scalar = compute && compute->kind == Compute::Kind::Map && compute->axes.empty() &&
                      compute->target->args.empty() && !compute->operands[0]->has_load;
  return scalar ? compute->target->buffer : nullptr;
}

class Placement {
 public:
  explicit Placement(const Block& body) {
    for_each_control_stmt(body, [&](const Stmt& stmt) { note(stmt); });
    std::erase_if(cells_, [&](const Buffer* cell) { return shared_.contains(cell); });
    while (spread_steering()) {
    }
    while (spread_computed()) {
    }
  }

  bool in_control(const Buffer* cell) const { return cells_.contains(cell); }
  bool in_memory(const Var* var) const { return computed_.contains(var); }

 private:
  void steer(Expr e) { steering_.insert(e->vars.begin(), e->vars.end()); }

  void note(const Stmt& stmt) {
    if (stmt.as<Let>() || stored_cell(stmt)) {
      definitions_.push_back(&stmt);
      return;
    }
    if (blocks_of(stmt).empty() || stmt.as<Launch>()) shared_.merge(Effects::of(stmt).touched());
    if (const auto* allocate = stmt.as<Allocate>()) {
      const Buffer* buffer = allocate->buffer;
      if (buffer->shape.empty() && buffer->storage == Buffer::Storage::Temporary) {
        cells_.insert(buffer);
      }
      for (Expr length : buffer->shape) steer(length);
    } else if (const auto* result = stmt.as<Return>()) {
      Stmt views{*result, {}};
      for (Output& output : views.as<Return>()->outputs) output.scalar = {};
      steering_.merge(vars_of(views));
    } else if (stmt.as<Compute>() || !all_axes(stmt).empty()) {
      for (const Axis& axis : all_axes(stmt)) steer(axis.extent);
      for_each_expr(stmt, [&](Expr e) { steer_indices(e); });
    } else {
      steering_.merge(vars_of(stmt));
    }
  }

  /// Boxes are made of indices.
  void steer_indices(Expr e) {
    for (Expr load : loads_in(e)) {
      for (Expr index : load->args) {
        if (!index->has_load) steer(index);
      }
    }
  }

  bool spread_steering() {
    const std::size_t known = steering_.size() + steering_cells_.size();
    for (auto stmt = definitions_.rbegin(); stmt != definitions_.rend(); ++stmt) {
      const auto* let = (*stmt)->as<Let>();
      if (let ? !steering_.contains(let->var) : !steering_cells_.contains(stored_cell(**stmt))) {
        continue;
      }
      steering_.merge(vars_of(**stmt));
      for (Expr load : reads_of(**stmt)) {
        if (cells_.contains(load->buffer)) steering_cells_.insert(load->buffer);
      }
    }
    return steering_.size() + steering_cells_.size() != known;
  }

  bool spread_computed() {
    bool changed = false;
    for (const Stmt* stmt : definitions_) {
      const bool computed =
          std::ranges::any_of(vars_of(*stmt), [&](const Var* var) { return in_memory(var); }) ||
          std::ranges::any_of(reads_of(*stmt), [&](Expr e) { return !in_control(e->buffer); });
      if (!computed) continue;
      if (const auto* let = stmt->as<Let>()) {
        changed |= !steering_.contains(let->var) && computed_.insert(let->var).second;
      } else {
        changed |= cells_.erase(stored_cell(*stmt)) > 0;
      }
    }
    return changed;
  }

  std::vector<const Stmt*> definitions_;  ///< Lets, and stores to cells.
  BufferSet cells_;                       ///< Temporaries of rank 0 that the control program keeps.
  BufferSet shared_;                      ///< What a task touches.
  BufferSet steering_cells_;
  VarSet steering_, computed_;
};

class Mover {
 public:
  explicit Mover(Function& function) : function_(function), placement_(function.body) {}

  void visit(Block& block) {
    Block result;
    for (Stmt& stmt : block) {
      Writer writer(function_, result, stmt.place);
      if (auto* launch = stmt.as<Launch>()) {
        read_in_kernel(*launch, stmt.place);
      } else if (!moved_.empty()) {
        substitute_in(stmt, moved_);
      }
      if (const auto* let = stmt.as<Let>(); let && placement_.in_memory(let->var)) {
        const Expr value = with_cells_read(let->value, writer);
        moved_[let->var->expr] = writer.materialise({}, let->var->name, value);
        continue;
      }
      if (const auto* cell = stmt.as<Allocate>(); cell && placement_.in_control(cell->buffer)) {
        function_.pool.edit(cell->buffer).storage = Buffer::Storage::Control;
      } else if (auto* returned = stmt.as<Return>()) {
        return_from_memory(*returned, writer);
      } else if (!stmt.as<Launch>()) {
        for (Block* inner : blocks_of(stmt)) visit(*inner);
      }
      result.push_back(std::move(stmt));
    }
    block = std::move(result);
  }

 private:
  /// A task cannot load a cell of the control program, so it is given the present value.
  Expr with_cells_read(Expr value, Writer& writer) const {
    return transform(value, [&](Expr e) {
      return e->op == Op::Load && placement_.in_control(e->buffer) ? writer.let("", e) : e;
    });
  }

  void read_in_kernel(Launch& launch, const std::string& place) {
    VarSet used;
    for_each_stmt(launch.body, [&](const Stmt& stmt) { used.merge(vars_of(stmt)); });
    for (const Var* var : used) {
      const auto moved = moved_.find(var->expr);
      if (moved == moved_.end()) continue;
      launch.body.insert(launch.body.begin(), {Let{var, moved->second}, place});
      launch.accesses.push_back({moved->second->buffer, false, {}});
    }
  }

  void return_from_memory(Return& returned, Writer& writer) {
    for (Output& output : returned.outputs) {
      if (!output.scalar || !output.scalar->has_load) continue;
      output = {.buffer = writer.materialise({}, "result", output.scalar)->buffer,
                .offset = function_.pool.integer(0)};
    }
  }

  Function& function_;
  const Placement placement_;
  ExprMap<Expr> moved_;  ///< From a variable to the element that holds it.
};

}  // namespace

void place_scalars(Function& function, const Target& /*target*/) {
  Mover(function).visit(function.body);
}

}  // namespace tilestitch::passes

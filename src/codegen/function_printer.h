// Prints the body of one generated function: what kernels, footprints and the control program
// share.
#pragma once

#include <map>
#include <string>
#include <vector>

#include "codegen/text.h"
#include "ir/walk.h"

namespace tilestitch::codegen {

/// Whether a loop is sure to end so soon that it need not ask whether to stop.
bool is_brief(const ir::Stmt& loop);

/// Names depend only on the order of printing, so that equal kernels have equal text.
class FunctionPrinter {
 public:
  FunctionPrinter() = default;
  FunctionPrinter(const FunctionPrinter&) = delete;
  FunctionPrinter& operator=(const FunctionPrinter&) = delete;
  virtual ~FunctionPrinter() = default;

  const std::string& text() const { return text_; }

  template <class... Parts>
  void line(const Parts&... parts) {
    text_ += std::string(2 * scopes_.size(), ' ') + cat(parts...) + '\n';
  }
  /// Opens and closes a C++ block. What is computed inside is forgotten at its end.
  void open(const std::string& head);
  void close(std::string_view tail = "");

  std::string new_name(std::string_view prefix) { return cat(prefix, next_name_++); }
  /// Prints a constant that holds `value`, and gives its name.
  std::string define(const std::string& value);

  /// An expression for `e`, after printing whatever that needs and is not yet known.
  std::string scalar(ir::Expr e);
  std::string scalars(const std::vector<ir::Expr>& exprs);
  void bind(ir::Expr e, std::string text) { scopes_.back()[e] = std::move(text); }
  bool is_known(ir::Expr e) const;

  /// Prints an operation on operands spelled by `operand`, which makes them scalars or vectors.
  std::string operation(ir::Expr e, const std::function<std::string(ir::Expr)>& operand);
  /// From now on, these products may become part of an FMA.
  void allow_fusing(ir::ExprSet products) { fusible_ = std::move(products); }
  bool may_fuse(ir::Expr product) const { return fusible_.contains(product) && !is_known(product); }

  virtual void print(const ir::Block& block);
  /// Call it after each statement, since memory may change before the next.
  void forget_loads();

  struct OpenLoop {
    std::string counter;
    int depth;  ///< How many blocks to close.
  };
  using AtPoll = std::function<void(const std::string& counter)>;
  /// Opens the C++ loop for a For or a Loop, which counts to `count`, or forever if that is empty.
  /// It asks now and then whether to stop, and `at_poll` prints what else to do then.
  OpenLoop open_loop(const ir::Stmt& loop, const std::string& count, const AtPoll& at_poll = {});
  /// Asks whether to stop, unless `counter` is 0, and gives the count at which to ask again.
  std::string start_strip(const std::string& counter, const std::string& count);
  void print_poll(const ir::Block& body, const std::function<void()>& also = {});

 protected:
  virtual void print(const ir::Stmt& stmt);
  /// A variable that the function does not bind, or a stride.
  virtual std::string outer_value(ir::Expr leaf) = 0;
  virtual std::string load(ir::Expr element) = 0;
  /// A statement other than Let and those of control flow.
  virtual void print_action(const ir::Stmt& stmt) = 0;
  /// Comes before the body of a For.
  virtual void start_iteration(const ir::For& /*loop*/) {}
  /// A condition that holds if the function should give up.
  virtual std::string stop_condition() const = 0;

  /// Prints the test of one point of a Check. `fail` starts the call that records the error.
  void print_test(const ir::Check& check, const std::string& fail);

 private:
  void print_for(const ir::Stmt& stmt);
  void print_plain_test(const ir::Check& check, const std::string& fail);
  std::string sum(ir::Expr e, const std::function<std::string(ir::Expr)>& operand);

  std::string text_;
  std::vector<ir::ExprMap<std::string>> scopes_{1};
  std::map<ir::Label, std::string> exits_;
  ir::ExprSet fusible_;
  int next_name_ = 0;
};

}  // namespace tilestitch::codegen

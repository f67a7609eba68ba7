// Finds the C++ variables that a body of a `Builder` changes without carrying them.
//
//   Value total = 0;
//   b.for_range({0, n}, [&](Value i) { total = total + x(i); });  // Throws: read, then assigned.
//   b.if_then(n > 4, [&] { total = 1; });
//   b.finish({total});                                            // Throws: read afterwards.
//
// A variable that a body assigns before it reads it, and that is not read afterwards, is scratch
// and needs no carrying. A literal knows no program, so the watches are found through the thread.
#pragma once

#include <memory>
#include <optional>
#include <string>
#include <unordered_map>
#include <unordered_set>
#include <vector>

#include "tilestitch/builder.h"

namespace tilestitch::builder {

class Watch {
 public:
  struct Body {
    std::string construct;  ///< "for_range".
    std::string place;
    bool repeats = false;
  };

  /// Watches one run of a body. Without one, it hides the builder's own variables.
  explicit Watch(std::optional<Body> body = std::nullopt);
  Watch(const Watch&) = delete;
  Watch& operator=(const Watch&) = delete;
  ~Watch();

  /// The body has run. Throws if a later iteration would read a changed variable that is not
  /// carried, and else gives each such variable a `fault`, for whoever reads it.
  void finish(const Carried& carried);

  // What happens to a variable. These do nothing outside a body.
  static void made(Value& variable);
  static void read(const Value& variable);
  static void assigning(Value& variable);
  static void destroyed(const Value& variable);
  /// A loop or branch has given these their values.
  static void carried(const Carried& variables);

  /// The body has got to that line.
  static void reached(const std::string& place);
  /// A path leaves the innermost loop's body, with the variables as they are now.
  static void path_leaves();

 private:
  using Data = std::shared_ptr<const ValueData>;

  /// What the body has done with a variable from outside it.
  struct Use {
    Data before;
    Value* assigned = nullptr;  ///< The variable, once this body or a nested one has assigned it.
    bool overwritten = false;   ///< On every path to here, so reading it no longer sees `before`.
    bool read = false;          ///< While it may have held `before`.
    bool changed = false;       ///< On a path that has left.
    std::string place = {};     ///< The last that is known before its first assignment.
  };

  /// Calls `visit(watch, use)` for each body that the variable is outside of, from the innermost,
  /// until that gives false.
  template <class Visit>
  static void for_each_use(const Value& variable, const Visit& visit);
  static void note_assignment(Value& variable);
  static bool is_changed(const Use& use);
  void condemn(Value& variable, const Use& use) const;
  void condemn_replacements() const;

  std::optional<Body> body_;
  Watch* outer_;
  std::string place_;
  std::unordered_set<Value*> own_;  ///< Made in the body, and still alive.
  std::unordered_map<const Value*, Use> uses_;
  std::vector<Use> destroyed_;
};

}  // namespace tilestitch::builder

// A back end: all that differs between the kinds of processor that can run a program's tiles. The
// control program and the footprints always run on the host.
#pragma once

#include <functional>
#include <memory>
#include <string>
#include <string_view>

#include "codegen/emit.h"
#include "ir/machine.h"
#include "passes/pipeline.h"
#include "program/saved_program.h"
#include "runtime/launcher.h"

namespace tilestitch::backend {

/// What the driver does for a back end that has code of its own to build.
class Workshop {
 public:
  virtual ~Workshop() = default;

  /// Runs `work` as a stage of the compilation, which is announced, timed and may be interrupted.
  virtual void stage(const std::string& name, const std::string& announcement,
                     const std::function<void()>& work) = 0;
  /// Leaves a file in the dump, if there is one.
  virtual void dump(const std::string& name, std::string_view text) = 0;
  /// Leaves a source there, or takes the one that the user has edited.
  virtual void offer_for_editing(const std::string& name, std::string& source) = 0;
};

class Backend {
 public:
  virtual ~Backend() = default;

  /// For `explain`, such as "sm_90". It is empty where there is nothing to tell.
  virtual std::string architecture() const = 0;
  /// What runs the build that a saved program holds for it, or null if there is none that it can.
  virtual std::unique_ptr<runtime::Launcher> start(const SavedProgram& saved) const = 0;
  /// Throws if it cannot run such a program.
  virtual void check(const Signature& /*signature*/) const {}

  virtual ir::Machine machine() const = 0;
  virtual passes::Lowering lowering() const = 0;
  /// See `codegen::TilePrinter`.
  virtual void print_tile(const ir::Launch& launch, codegen::KernelSource& source) const = 0;
  /// Joins the device's sources, if it has any, into the one that `executor` is given.
  virtual std::string device_source(const codegen::Sources& /*sources*/,
                                    Workshop& /*workshop*/) const {
    return {};
  }
  /// What runs the program. The host's code is loaded, and is `host`. It adds its build to `saved`.
  virtual std::unique_ptr<runtime::Launcher> executor(codegen::Emitted emitted, NativeCode host,
                                                      const std::string& device_source,
                                                      SavedProgram& saved,
                                                      Workshop& workshop) const = 0;
};

}  // namespace tilestitch::backend

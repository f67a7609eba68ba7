// How other ranks plug into a launch. The runtime knows nothing of what they send.
#pragma once

#include <exception>
#include <memory>

#include "program/exchange_abi.h"
#include "runtime/patience.h"
#include "tilestitch/signature.h"

namespace tilestitch::runtime {

/// What a task needs of another rank before it can go on.
class Awaited {
 public:
  virtual ~Awaited() = default;
  virtual bool has_come() const = 0;
};

/// What every `abi::Context` is. A kernel that communicates returns `Stop` with one of these set.
struct TaskContext : abi::Context {
  std::unique_ptr<Awaited> awaited;  ///< The kernel is to be run again, once this has come.
  std::exception_ptr error;
};

/// The other ranks of one call. Only the calling thread uses it.
class Ranks {
 public:
  /// The control program is about to run from its start.
  virtual void begin_walk() = 0;
  /// Emits the tasks of an exchange. False: the launch is over.
  virtual bool emit(abi::Control& control, const abi::Exchange& exchange,
                    const Signature& signature) = 0;

  /// Lets data move between nodes. Says whether all that this rank sent has left.
  virtual bool progress(Activity activity) = 0;
  /// The error of another rank, if one is known. It may be null.
  virtual std::exception_ptr trouble() const = 0;
  /// Why a wait must be given up, if it must. It is the earliest, and the rank has been idle so
  /// long.
  virtual std::exception_ptr obstacle_to(const Awaited& awaited, Seconds idle) const = 0;
  /// Blocks until it has come, or throws.
  virtual void sit_out(const Awaited& awaited) = 0;

 protected:
  ~Ranks() = default;
};

}  // namespace tilestitch::runtime

// One call that the ranks of some groups make together. Each says when it begins and how it ends,
// and none returns before all have ended, so an error on one is raised on all.
#pragma once

#include <exception>
#include <functional>
#include <optional>
#include <string>
#include <vector>

#include "dist/channel.h"
#include "dist/patience.h"
#include "dist/planner.h"
#include "dist/wait.h"
#include "tilestitch/options.h"
#include "tilestitch/signature.h"

namespace tilestitch::dist {

class Session final : public runtime::Ranks {
 public:
  Session(std::vector<Channel*> channels, Purpose purpose, const InterruptCheck& interrupted);
  /// For a call of a program. Throws unless its groups are among the arrays.
  static Session of_program(const std::string& name, const Signature& signature,
                            std::span<const ArrayRef> arrays, const InterruptCheck& interrupted);
  Session(const Session&) = delete;
  Session& operator=(const Session&) = delete;
  ~Session();

  /// Throws this rank's error, or else that of another.
  void run(const std::function<void()>& work);

  void begin_walk() override { planner_ = {}; }
  bool emit(abi::Control& control, const abi::Exchange& exchange,
            const Signature& signature) override {
    return planner_.emit(control, exchange, signature);
  }
  bool progress(Activity activity) override;
  std::exception_ptr trouble() const override;
  std::exception_ptr obstacle_to(const runtime::Awaited& awaited, Seconds idle) const override;
  void sit_out(const runtime::Awaited& awaited) override;

 private:
  /// Also lets data move.
  void poll_until(const std::function<bool(Seconds)>& is_over);
  std::string timed_out_in(const Channel& channel) const;
  void await_endings(Channel& channel, const char* which_call);
  /// It may walk the caller's stack, so only a failure asks for it.
  CallId id();
  void catch_up();
  void realign(Channel& channel);
  Alignment await_alignment(Channel& channel);
  void send_last_words();
  void end_well();
  [[noreturn]] void end_badly();

  std::vector<Channel*> channels_;
  const Purpose purpose_;
  const InterruptCheck& interrupted_;
  Planner planner_;
  CallId id_;
  std::size_t ended_ = 0;     ///< The channels before it have been told of success.
  bool is_all_sent_ = false;  ///< At the latest poll of `poll_until`.
};

/// Returns once all ranks are about to do `what`.
void agree(Channel& channel, std::string what, const InterruptCheck& interrupted);

/// Raises `error` in the call that the other ranks make, and that this one could not start.
void report(std::vector<Channel*> channels, const Error& error, const InterruptCheck& interrupted);

}  // namespace tilestitch::dist

#include "dist/session.h"

#include <algorithm>
#include <new>
#include <utility>

namespace tilestitch::dist {
namespace {

using namespace std::chrono_literals;

/// Tells the other ranks of the exception that is being handled, and gives its kind.
ErrorKind announce_current_exception(std::span<Channel* const> channels) {
  const auto announce = [&](const Error& error) {
    for (Channel* channel : channels) channel->end_with(error);
    return error.kind();
  };
  try {
    throw;
  } catch (const Error& error) {
    return announce(error);
  } catch (const std::bad_alloc&) {
    return announce({ErrorKind::Memory, "the system has no memory left"});
  } catch (const std::exception& error) {
    return announce({ErrorKind::Runtime, error.what()});
  } catch (...) {
    return announce({ErrorKind::Runtime, "its interrupt check threw an exception"});
  }
}

}  // namespace

Session::Session(std::vector<Channel*> channels, Purpose purpose, const InterruptCheck& interrupted)
    : channels_(std::move(channels)), purpose_(std::move(purpose)), interrupted_(interrupted) {
  // Calls end one group at a time. In any other order, a ring of groups could wait for itself.
  std::ranges::sort(channels_, {}, &Channel::made_at);
  for (std::size_t i = 0; i < channels_.size(); ++i) {
    try {
      channels_[i]->acquire();
    } catch (const Error&) {
      for (Channel* acquired : std::span(channels_).first(i)) acquired->release();
      throw;
    }
  }
}

Session Session::of_program(const std::string& name, const Signature& signature,
                            std::span<const ArrayRef> arrays, const InterruptCheck& interrupted) {
  std::vector<int> positions;
  std::vector<Channel*> channels;
  for (const Site& site : signature.sites) {
    if (std::ranges::count(positions, site.group) > 0) continue;
    positions.push_back(site.group);
    channels.push_back(site.group < std::ssize(arrays) ? Channel::of(arrays[site.group]) : nullptr);
    if (channels.back() != nullptr) continue;
    throw Error(ErrorKind::Type, "argument " + signature.arrays[site.group].name +
                                     " must be a group; in C++, pass Group::argument()");
  }
  return {std::move(channels), Purpose::of(name, signature.sites), interrupted};
}

Session::~Session() {
  for (Channel* channel : channels_) channel->release();
}

void Session::run(const std::function<void()>& work) try {
  catch_up();
  for (Channel* channel : channels_) channel->begin(purpose_);
  try {
    work();
    end_well();
  } catch (...) {
    end_badly();
  }
} catch (...) {
  if (!purpose_.sites.empty()) std::ranges::for_each(channels_, &Channel::note_failure);
  throw;
}

/// A call that timed out or was interrupted did not wait for the others. If this one gives up here,
/// before it has begun, a later one fails it for them, or the ranks would stay one call apart.
void Session::catch_up() try {
  static const Purpose kMissed{"a call that it gave up", kFailedToStart};
  for (bool behind = true; std::exchange(behind, false);) {
    for (Channel* channel : channels_) {
      if (channel->first_running()) await_endings(*channel, "the call before");
    }
    for (Channel* channel : channels_) {
      if (channel->missed_calls == 0) continue;
      --channel->missed_calls;
      channel->begin(kMissed);
      channel->end_with({ErrorKind::Timeout, "it gave this call up, waiting for an earlier one"});
      behind = true;
    }
  }
} catch (...) {
  for (Channel* channel : channels_) ++channel->missed_calls;
  throw;
}

/// One group at a time, so that an error which one of them brings goes on to the next.
void Session::end_well() {
  for (Channel* channel : channels_) {
    channel->end_well();
    ++ended_;
    await_endings(*channel, "this call");
    if (const auto error = channel->trouble()) throw PeerError(*error);
  }
}

void Session::end_badly() {
  const ErrorKind kind = announce_current_exception(std::span(channels_).subspan(ended_));
  // A rank that comes late must not succeed where this one has given up.
  const bool gave_up = kind == ErrorKind::Timeout || kind == ErrorKind::Interrupt;
  if (gave_up) {
    announce_current_exception(std::span(channels_).first(ended_));
    poll_until([&](Seconds waited) { return progress() || waited > 200ms; });
    throw;
  }
  try {
    for (Channel* channel : channels_) await_endings(*channel, "this call");
  } catch (const Error& late) {
    if (late.kind() != ErrorKind::Timeout) throw;
  }
  throw;
}

void Session::await_endings(Channel& channel, const char* which_call) {
  poll_until([&](Seconds waited) {
    const std::optional<int> running = channel.first_running();
    if (!running) return channel.window().progress() || waited > 1s;
    if (waited <= channel.timeout) return false;
    throw Error(ErrorKind::Timeout, "rank " + std::to_string(channel.rank()) + " " +
                                        timed_out(channel.timeout) + " in " + purpose_.what +
                                        ": rank " + std::to_string(*running) + " has not ended " +
                                        which_call);
  });
}

void Session::poll_until(const std::function<bool(Seconds)>& is_over) {
  dist::poll_until(interrupted_, [&](Seconds waited) {
    progress();
    return is_over(waited);
  });
}

bool Session::progress() {
  bool done = true;
  for (Channel* channel : channels_) done &= channel->window().progress();
  return done;
}

std::exception_ptr Session::trouble() const {
  for (const Channel* channel : channels_) {
    if (const auto error = channel->trouble()) return std::make_exception_ptr(*error);
  }
  return nullptr;
}

std::exception_ptr Session::obstacle_to(const Wait& wait, Seconds idle) const {
  // In this order, a rank that has just failed is not taken for one that has ended well.
  const bool forsaken = wait.is_forsaken();
  if (std::exception_ptr error = trouble()) return wait.is_over() ? nullptr : error;
  if (forsaken) {
    return std::make_exception_ptr(
        Error(ErrorKind::Value,
              wait.describe("would wait for ever, as no rank is left to end the wait")));
  }
  if (idle <= wait.channel->timeout) return nullptr;
  return std::make_exception_ptr(
      Error(ErrorKind::Timeout, wait.describe(timed_out(wait.channel->timeout))));
}

void Session::sit_out(const Wait& wait) {
  poll_until([&](Seconds waited) {
    if (wait.is_over()) return true;
    if (const std::exception_ptr error = obstacle_to(wait, waited)) std::rethrow_exception(error);
    return false;
  });
}

void agree(Channel& channel, std::string what, const InterruptCheck& interrupted) {
  Session({&channel}, Purpose::of(std::move(what)), interrupted).run([] {});
}

void report(std::vector<Channel*> channels, const Error& error, const InterruptCheck& interrupted) {
  std::erase_if(channels, [](const Channel* channel) { return channel->is_closed(); });
  try {
    Session(std::move(channels), {"a call that failed", kFailedToStart}, interrupted).run([&] {
      throw error;
    });
  } catch (const Error& thrown) {
    // The caller raises its own error, whatever became of this.
    if (thrown.kind() == ErrorKind::Interrupt) throw;
  }
}

}  // namespace tilestitch::dist

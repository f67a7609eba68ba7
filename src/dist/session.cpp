#include "dist/session.h"

#include <algorithm>
#include <new>
#include <utility>

namespace tilestitch::dist {
namespace {

using namespace std::chrono_literals;

/// Tells the other ranks of the exception that is being handled, and gives its kind.
ErrorKind announce_current_exception(std::span<Channel* const> channels, CallId call) {
  const auto announce = [&](const Error& error) {
    for (Channel* channel : channels) channel->end_with(error, call);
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
  for (Channel* channel : channels_)
    channel->begin(purpose_, channel->failed_call ? id() : CallId());
  try {
    for (Channel* channel : channels_) {
      if (channel->failed_call || channel->has_any_failed()) realign(*channel);
    }
    work();
    end_well();
  } catch (...) {
    end_badly();
  }
  for (Channel* channel : channels_) channel->failed_call = {};
} catch (...) {
  for (Channel* channel : channels_) channel->failed_call = id();
  if (!purpose_.sites.empty()) std::ranges::for_each(channels_, &Channel::note_failure);
  throw;
}

CallId Session::id() {
  if (!id_) {
    const bool sees_stack = !channels_.empty() && channels_.front()->hash_stack;
    id_ = {static_cast<std::uint32_t>(purpose_.fingerprint >> 32) | 1,
           sees_stack ? channels_.front()->hash_stack() : 0};
  }
  return id_;
}

/// A call that timed out or was interrupted did not wait for the others. If this one gives up here,
/// before it has begun, a later one fails it for them, or the ranks would stay one call apart.
void Session::catch_up() {
  const auto is_behind = [](const Channel* channel) {
    return channel->first_running() || !channel->missed_calls.empty();
  };
  if (std::ranges::none_of(channels_, is_behind)) return;
  static const Purpose kMissed{"a call that it gave up", kFailedToStart};
  for (Channel* channel : channels_) channel->announce_waiting(id());
  try {
    while (std::ranges::any_of(channels_, is_behind)) {
      for (Channel* channel : channels_) {
        if (channel->first_running()) await_endings(*channel, "the call before");
      }
      for (Channel* channel : channels_) {
        if (channel->missed_calls.empty()) continue;
        const CallId missed = channel->missed_calls.front();
        channel->missed_calls.pop_front();
        channel->begin(kMissed, missed);
        channel->end_with({ErrorKind::Timeout, "it gave this call up, waiting for an earlier one"},
                          missed);
      }
    }
  } catch (...) {
    for (Channel* channel : channels_) {
      channel->missed_calls.push_back(id());
      channel->announce_waiting({});
    }
    send_last_words();
    throw;
  }
  for (Channel* channel : channels_) channel->announce_waiting({});
}

/// Passes over the calls that this rank has skipped. No work has been done, so it can begin again.
void Session::realign(Channel& channel) {
  for (Alignment found = await_alignment(channel); found != Alignment::Level;
       found = await_alignment(channel)) {
    if (found == Alignment::Behind) {
      throw PeerError(ErrorKind::Value,
                      "a rank has skipped a call, and so " + purpose_.what +
                          " has failed there already; the ranks are now in step again");
    }
    channel.end_with(PeerError(ErrorKind::Value,
                               "rank " + std::to_string(channel.rank()) + " has skipped this call"),
                     id());
    try {
      await_endings(channel, "the call before");
    } catch (...) {
      channel.missed_calls.push_back(id());
      throw;
    }
    channel.begin(purpose_, id());
  }
}

Alignment Session::await_alignment(Channel& channel) {
  const Standing own{.call = id(), .failed_before = channel.failed_call};
  Alignment found = Alignment::Unknown;
  poll_until([&](Seconds waited) {
    std::vector<Standing> others;
    std::string absent = "a rank";
    for (int peer = 0; peer < channel.size(); ++peer) {
      if (peer == channel.rank()) continue;
      others.push_back(channel.standing_of(peer));
      if (!others.back().has_begun) absent = "rank " + std::to_string(peer);
    }
    found = alignment_of(own, others);
    if (found != Alignment::Unknown || waited <= channel.timeout)
      return found != Alignment::Unknown;
    if (const auto error = channel.trouble()) throw PeerError(*error);
    throw Error(ErrorKind::Timeout,
                timed_out_in(channel) + ": " + absent + " has not begun this call");
  });
  return found;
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
  const ErrorKind kind = announce_current_exception(std::span(channels_).subspan(ended_), id());
  // A rank that comes late must not succeed where this one has given up.
  if (gives_up(kind)) {
    announce_current_exception(std::span(channels_).first(ended_), id());
    send_last_words();
    throw;
  }
  try {
    for (Channel* channel : channels_) await_endings(*channel, "this call");
  } catch (const Error& late) {
    if (late.kind() != ErrorKind::Timeout) throw;
  }
  throw;
}

/// Between nodes, nothing moves once the call has returned. But the others may not be listening.
void Session::send_last_words() {
  poll_until([&](Seconds waited) { return is_all_sent_ || waited > 200ms; });
}

void Session::await_endings(Channel& channel, const char* which_call) {
  poll_until([&](Seconds waited) {
    const std::optional<int> running = channel.first_running();
    if (!running) return is_all_sent_ || waited > 1s;
    if (waited <= channel.timeout) return false;
    throw Error(ErrorKind::Timeout, timed_out_in(channel) + ": rank " + std::to_string(*running) +
                                        " has not ended " + which_call);
  });
}

std::string Session::timed_out_in(const Channel& channel) const {
  return "rank " + std::to_string(channel.rank()) + " " + timed_out(channel.timeout) + " in " +
         purpose_.what;
}

void Session::poll_until(const std::function<bool(Seconds)>& is_over) {
  dist::poll_until(interrupted_, [&](Seconds waited) {
    is_all_sent_ = progress(Activity::Idle);
    return is_over(waited);
  });
}

bool Session::progress(Activity activity) {
  bool done = true;
  for (Channel* channel : channels_) done &= channel->progress(activity);
  return done;
}

std::exception_ptr Session::trouble() const {
  for (const Channel* channel : channels_) {
    if (const auto error = channel->trouble()) return std::make_exception_ptr(*error);
  }
  return nullptr;
}

std::exception_ptr Session::obstacle_to(const runtime::Awaited& awaited, Seconds idle) const {
  const Wait& wait = static_cast<const Waiting&>(awaited).wait;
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

void Session::sit_out(const runtime::Awaited& awaited) {
  poll_until([&](Seconds waited) {
    if (awaited.has_come()) return true;
    if (const auto error = obstacle_to(awaited, waited)) std::rethrow_exception(error);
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

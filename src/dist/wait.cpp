#include "dist/wait.h"

#include "dist/channel.h"

namespace tilestitch::dist {

bool Wait::is_over() const {
  switch (what) {
    case For::Tile: return channel->received(origin, count) != nullptr;
    case For::Signal: return channel->signals(signal, peer) >= count;
    case For::Entry: return channel->has_joined(*peer);
    case For::Transfer: return transfer->done.load(std::memory_order_acquire);
  }
  return false;
}

bool Wait::is_forsaken() const {
  // A rank that has ended still serves puts and gets.
  if (what == For::Entry || what == For::Transfer) return false;
  for (int other = peer.value_or(0); other <= peer.value_or(channel->size() - 1); ++other) {
    if (other != channel->rank() && !channel->has_ended(other)) return false;
  }
  return !is_over();
}

std::string Wait::describe(const std::string& problem) const {
  using std::to_string;
  const std::string whom = peer ? "rank " + to_string(*peer) : "all ranks";
  std::string text = describe_site(*channel, site) + " " + problem + ": ";
  if (what == For::Signal) {
    text += "the signal '" + channel->site(site).signal + "' from " + whom + " is " +
            to_string(channel->signals(signal, peer)) + ", but must reach " + to_string(count);
  } else if (what == For::Tile) {
    text +=
        "the signal of tile " + to_string(count + 1) + " of this call has not come from " + whom;
  } else {
    text += whom + " does not answer";
  }
  // A tile may be held up by any rank on its way.
  const std::optional<int> suspect =
      what == For::Tile && channel->has_joined(*peer) ? std::nullopt : peer;
  for (int other = suspect.value_or(0); other <= suspect.value_or(channel->size() - 1); ++other) {
    if (channel->has_joined(other)) continue;
    return text + "; rank " + to_string(other) + " has not begun this call";
  }
  return text;
}

std::string describe_site(const Channel& channel, abi::Index site) {
  const Site& where = channel.site(site);
  return (where.place.empty() ? "" : where.place + ": ") + std::string(where.name()) + " on rank " +
         std::to_string(channel.rank());
}

}  // namespace tilestitch::dist

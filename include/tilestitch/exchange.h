// How a program's signature describes the places where it communicates.
#pragma once

#include <array>
#include <cstdint>
#include <string>
#include <string_view>

#include "tilestitch/dtype.h"

namespace tilestitch::dist {

/// How `all_reduce` and `reduce_scatter` combine the elements of the ranks.
enum class Combine : std::uint8_t { Sum, Prod, Max, Min };
inline constexpr std::array<std::string_view, 4> kCombineNames{"sum", "prod", "max", "min"};

/// One call of a function of `dist.h`. The ranks of a group run programs with equal sites.
struct Site {
  enum class Kind : std::uint8_t {
    AllReduce,
    AllGather,
    ReduceScatter,
    Broadcast,
    AllToAll,
    Put,
    Get,
    Signal,
    WaitUntil,
  };
  static constexpr std::array<std::string_view, 9> kKindNames{
      "all_reduce", "all_gather", "reduce_scatter", "broadcast", "all_to_all",
      "put",        "get",        "signal",         "wait_until"};

  Kind kind = Kind::AllReduce;
  int group = 0;  ///< The array argument that stands for the group.
  DType dtype = DType::Float32;
  Combine combine = Combine::Sum;
  std::string signal;  ///< Its name, for `Signal` and `WaitUntil`.
  std::string place;   ///< "model.py:41", or empty.

  std::string_view name() const { return kKindNames[static_cast<int>(kind)]; }
  bool operator==(const Site&) const = default;
};

}  // namespace tilestitch::dist

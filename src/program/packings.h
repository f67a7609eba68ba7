// The names of the layouts of packed weights. `docs/file-format.md` specifies them.
#pragma once

#include <array>
#include <string_view>

namespace tilestitch {

inline constexpr std::string_view kPanels = "panels16";
inline constexpr std::string_view kNibblePanels = "panels16.nibbles";
inline constexpr std::string_view kPanelScales = "panels16.scales";
inline constexpr std::array kPackings{kPanels, kNibblePanels, kPanelScales};

}  // namespace tilestitch

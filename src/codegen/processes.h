// Child processes. No shell sees their arguments.
#pragma once

#include <filesystem>
#include <string>
#include <vector>

#include "tilestitch/options.h"

namespace tilestitch::codegen {

/// Runs the commands at once, with their output in `log`. If one fails or the caller is
/// interrupted, it ends the rest and throws.
void run_together(const std::vector<std::vector<std::string>>& commands,
                  const std::filesystem::path& log, const InterruptCheck& interrupted);

}  // namespace tilestitch::codegen

// Shared libraries that are loaded at run time.
#pragma once

#include <filesystem>
#include <memory>
#include <optional>
#include <string>
#include <string_view>

namespace tilestitch::os {

/// These give a handle, or null. Code in memory needs no folder that allows running it, and
/// outlives any harm to the file that it came from.
std::shared_ptr<void> open_library(const std::filesystem::path& file);
std::shared_ptr<void> open_library_in_memory(std::string_view library);
/// For a library that is never unloaded. A name with no folder is searched for.
void* open_library_for_good(const std::string& name);

/// Why this thread's last attempt failed, if the loader has said. It says so only once.
std::optional<std::string> loading_error();

/// Null if there is none.
void* find_symbol(void* library, const char* name);

}  // namespace tilestitch::os

// What a .tsp file holds. `docs/file-format.md` specifies it; every later release must read it.
#pragma once

#include <cstdint>
#include <filesystem>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "program/constant.h"
#include "program/native_code.h"
#include "tilestitch/program.h"

namespace tilestitch {

inline constexpr std::uint32_t kFormatVersion = 2;
inline constexpr std::size_t kHeaderBytes = 20;
inline constexpr std::size_t kChecksumBytes = 4;

/// A build for a GPU.
struct DeviceCode {
  NativeCode host;     ///< Its control program and footprints.
  std::string device;  ///< Names the kind of device, and the interface to its kernel.
  std::string cubin;
  std::vector<int> steering_arrays;
};

struct SavedProgram {
  std::string release;  ///< That which wrote it.
  std::string name;
  std::int64_t grain = kDefaultGrain;
  bool fuse = true;
  Signature signature;              ///< With the parameters that `constants` fill.
  std::vector<Constant> constants;  ///< By rising parameter.
  Metadata metadata;
  std::string ir;  ///< Encoded on its own, since only the compiler reads it.
  std::string explanation;
  std::optional<NativeCode> code;
  std::optional<DeviceCode> device_code;
};

std::string encode(const SavedProgram& program);
/// Throws `FormatError`, whose message goes on from the file's name. It runs none of the code.
/// Large constants stay where they are, if there is an `owner` to keep the bytes alive.
SavedProgram decode(std::string_view bytes, const std::shared_ptr<void>& owner = nullptr);

/// Puts the header and the checksum around an encoded tree.
std::string frame(std::string_view body);

/// Throws `ErrorKind::Value`, with the path, if it is not a whole program that this release reads.
SavedProgram read_program(const std::filesystem::path& path);

}  // namespace tilestitch

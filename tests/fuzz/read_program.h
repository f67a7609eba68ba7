// What the fuzzer and the quick mutation test both try.
#pragma once

#include <string_view>

#include "driver/ir_format.h"
#include "program/saved_program.h"
#include "program/tree.h"

namespace tilestitch::fuzz {

/// Reads a file and its IR, without running its code. Says whether it was accepted. Anything but a
/// `FormatError` is a fault of the reader's.
inline bool accepts(std::string_view bytes) {
  try {
    const SavedProgram program = decode(bytes);
    driver::decode_ir(program.ir, program.signature);
    return true;
  } catch (const FormatError&) {
    return false;
  }
}

/// The file with its length and its checksum put right, so that damage reaches the readers behind.
inline std::string resealed(std::string_view bytes) {
  if (bytes.size() < kHeaderBytes + kChecksumBytes) return frame(bytes);
  return frame(bytes.substr(kHeaderBytes, bytes.size() - kHeaderBytes - kChecksumBytes));
}

}  // namespace tilestitch::fuzz

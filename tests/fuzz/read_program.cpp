// libFuzzer's entry point for the reader of saved programs: `make fuzz-reader`.
#include "read_program.h"

#include <cstdint>

extern "C" int LLVMFuzzerTestOneInput(const std::uint8_t* data, std::size_t size) {
  namespace fuzz = tilestitch::fuzz;
  const std::string_view bytes(reinterpret_cast<const char*>(data), size);
  if (!fuzz::accepts(bytes)) fuzz::accepts(fuzz::resealed(bytes));
  return 0;
}

#include "program/native_code.h"

#include <algorithm>
#include <iterator>
#include <sstream>

#include "os/libraries.h"
#include "os/processors.h"

namespace tilestitch {
namespace {

constexpr const char* kFeatureList = "tilestitch_features";

/// An extension that a compiler may use unasked: its macro, and its flag in
/// `os::processor_description`.
struct Feature {
  const char* macro;
  const char* flag;
};

#if defined(__x86_64__)
constexpr std::string_view kMachine = "x86_64";
constexpr Feature kFeatures[] = {
    {"__SSE3__", "pni"},
    {"__SSSE3__", "ssse3"},
    {"__SSE4_1__", "sse4_1"},
    {"__SSE4_2__", "sse4_2"},
    {"__SSE4A__", "sse4a"},
    {"__POPCNT__", "popcnt"},
    {"__LZCNT__", "abm"},
    {"__MOVBE__", "movbe"},
    {"__BMI__", "bmi1"},
    {"__BMI2__", "bmi2"},
    {"__ADX__", "adx"},
    {"__TBM__", "tbm"},
    {"__AVX__", "avx"},
    {"__AVX2__", "avx2"},
    {"__FMA__", "fma"},
    {"__FMA4__", "fma4"},
    {"__XOP__", "xop"},
    {"__F16C__", "f16c"},
    {"__GFNI__", "gfni"},
    {"__AVXVNNI__", "avx_vnni"},
    {"__AVX512F__", "avx512f"},
    {"__AVX512BW__", "avx512bw"},
    {"__AVX512CD__", "avx512cd"},
    {"__AVX512DQ__", "avx512dq"},
    {"__AVX512VL__", "avx512vl"},
    {"__AVX512IFMA__", "avx512ifma"},
    {"__AVX512VBMI__", "avx512vbmi"},
    {"__AVX512VBMI2__", "avx512_vbmi2"},
    {"__AVX512VNNI__", "avx512_vnni"},
    {"__AVX512BITALG__", "avx512_bitalg"},
    {"__AVX512VPOPCNTDQ__", "avx512_vpopcntdq"},
    {"__AVX512BF16__", "avx512_bf16"},
    {"__AVX512FP16__", "avx512_fp16"},
    {"__APX_F__", "apx"},
};
#else
constexpr std::string_view kMachine = "aarch64";
constexpr Feature kFeatures[] = {
    {"__ARM_FEATURE_QRDMX", "asimdrdm"},    {"__ARM_FEATURE_FP16_VECTOR_ARITHMETIC", "asimdhp"},
    {"__ARM_FEATURE_FP16_FML", "asimdfhm"}, {"__ARM_FEATURE_DOTPROD", "asimddp"},
    {"__ARM_FEATURE_COMPLEX", "fcma"},      {"__ARM_FEATURE_FRINT", "frint"},
    {"__ARM_FEATURE_SHA3", "sha3"},         {"__ARM_FEATURE_MATMUL_INT8", "i8mm"},
    {"__ARM_FEATURE_BF16", "bf16"},         {"__ARM_FEATURE_MOPS", "mops"},
    {"__ARM_FEATURE_CSSC", "cssc"},         {"__ARM_FEATURE_SVE", "sve"},
    {"__ARM_FEATURE_SVE2", "sve2"},
};
#endif

std::vector<std::string> words_of(const std::string& text) {
  std::istringstream words(text);
  return {std::istream_iterator<std::string>(words), {}};
}

std::vector<std::string> host_features() {
  for (const std::string& line : os::processor_description()) {
    if (line.starts_with("flags") || line.starts_with("Features")) return words_of(line);
  }
  return {};
}

[[noreturn]] void refuse(const std::string& reason) {
  throw Error(ErrorKind::Compile, "the system cannot load its native code: " + reason);
}

}  // namespace

std::string_view release() { return TILESTITCH_VERSION; }
std::string_view abi_name() { return TILESTITCH_VERSION "-" TILESTITCH_ABI_HASH; }

std::string feature_probe() {
  std::string text = std::string("extern \"C\" [[gnu::visibility(\"default\")]] const char ") +
                     kFeatureList + "[] = \"\"\n";
  for (const auto& [macro, flag] : kFeatures) {
    text += std::string("#ifdef ") + macro + "\n    \"" + flag + " \"\n#endif\n";
  }
  return text + "    ;\n";
}

NativeCode describe_code(std::string library, const Executable& loaded) {
  const auto* features = static_cast<const char*>(os::find_symbol(loaded.code.get(), kFeatureList));
  if (features == nullptr || loaded.control == nullptr) {
    throw Error(ErrorKind::Compile, std::string("the compiled code does not define ") +
                                        (features ? abi::kEntryPoint : kFeatureList));
  }
  return {std::string(abi_name()), std::string(kMachine), words_of(features), std::move(library),
          loaded};
}

std::optional<std::string> obstacle_to(const NativeCode& code) {
  if (code.machine != kMachine) {
    return "its native code is for " + code.machine + ", but this is " + std::string(kMachine);
  }
  if (code.abi != abi_name()) {
    return "its native code is for Tilestitch " + code.abi + ", but this is " +
           std::string(abi_name());
  }
  const std::vector<std::string> present = host_features();
  std::string missing;
  for (const std::string& feature : code.features) {
    if (std::ranges::find(present, feature) == present.end()) missing += " " + feature;
  }
  if (missing.empty()) return std::nullopt;
  return "its native code needs what this processor lacks:" + missing;
}

abi::ControlFunction control_in(void* handle) {
  return reinterpret_cast<abi::ControlFunction>(os::find_symbol(handle, abi::kEntryPoint));
}

Executable load_code(const NativeCode& code) {
  Executable executable = code.tables;
  executable.code = os::open_library_in_memory(code.library);
  if (!executable.code) refuse(os::loading_error().value_or("it has no file in memory to give"));
  executable.control = control_in(executable.code.get());
  if (executable.control == nullptr) refuse("it has no control program");
  return executable;
}

std::optional<Executable> try_load(const NativeCode& code) try {
  return obstacle_to(code) ? std::nullopt : std::optional(load_code(code));
} catch (const Error&) {
  return std::nullopt;
}

}  // namespace tilestitch

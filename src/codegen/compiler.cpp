#include "codegen/compiler.h"

#include <algorithm>
#include <cstdlib>
#include <fstream>
#include <sstream>

#include "codegen/prelude.h"
#include "codegen/processes.h"
#include "codegen/text.h"
#include "os/files.h"
#include "os/processors.h"

namespace tilestitch::codegen {
namespace {

namespace fs = std::filesystem;

// Never -ffast-math, and no contraction: the emitter says where an FMA is allowed.
// Loops get their vectors from the passes alone: GCC 12 reorders interleaved stores that overlap.
const std::vector<std::string> kFlags{"-std=c++20",
                                      "-O2",
                                      "-fno-tree-vectorize",
                                      "-ftree-slp-vectorize",
                                      "-ffp-contract=off",
                                      "-fno-math-errno",
                                      "-fwrapv",
                                      "-fPIC",
                                      "-fvisibility=hidden",
                                      "-fno-strict-aliasing",
                                      "-fno-exceptions",
                                      "-fno-rtti",
                                      "-pipe",
                                      "-w"};
/// Keeps in a register what one iteration stores and the next loads. Clang does so anyway, and
/// would refuse this as a flag.
constexpr std::string_view kPragma = "#pragma GCC optimize(\"predictive-commoning\")\n";
#if defined(__x86_64__)
constexpr bool kIsX86 = true;
#else
constexpr bool kIsX86 = false;
#endif
constexpr const char* kThisProcessor = kIsX86 ? "-march=native" : "-mcpu=native";
const std::vector<std::string> kLinkFlags{"-shared", "-nodefaultlibs", "-lm", "-lc", "-lgcc"};

/// Less source than this does not pay for a compiler of its own.
constexpr std::size_t kSmallestUnit = 4000;

std::optional<fs::path> find_program(const std::string& name) {
  if (name.find('/') != std::string::npos) {
    return os::is_program(name) ? std::optional(fs::absolute(name)) : std::nullopt;
  }
  const char* search = std::getenv("PATH");
  std::istringstream folders(search ? search : "");
  for (std::string folder; std::getline(folders, folder, ':');) {
    if (os::is_program(fs::path(folder) / name)) return fs::absolute(fs::path(folder) / name);
  }
  return std::nullopt;
}

/// The lines of the first processor that -march=native depends on.
std::string processor_identity() {
  std::string identity;
  for (const std::string& line : os::processor_description()) {
    for (const char* key : {"vendor_id", "cpu family", "model", "flags", "Features", "CPU part"}) {
      if (line.starts_with(key)) identity += line + '\n';
    }
  }
  return identity;
}

/// Deals the pieces, longest first, to the shortest unit.
std::vector<std::string> make_units(const Sources& sources) {
  std::vector<std::string> pieces = sources.kernels;
  pieces.push_back(sources.control);
  std::ranges::stable_sort(pieces, std::greater<>(), &std::string::size);
  std::size_t total = 0;
  for (const std::string& piece : pieces) total += piece.size();
  const std::size_t count = std::min({static_cast<std::size_t>(os::usable_processors()),
                                      pieces.size(), total / kSmallestUnit + 1});
  std::vector<std::string> units(count, cat(kPragma, prelude()));
  for (const std::string& piece : pieces) {
    *std::ranges::min_element(units, {}, &std::string::size) += piece;
  }
  return units;
}

std::vector<std::string> operator+(std::vector<std::string> a, const std::vector<std::string>& b) {
  a.insert(a.end(), b.begin(), b.end());
  return a;
}

/// GCC 12 moves a vector's worth of constants as one integer, and takes {1, 1, 0, 0} for four ones.
/// It is right if such integers have at most 128 bits. Other compilers refuse these flags.
std::vector<std::string> workarounds(const std::vector<std::string>& command, const fs::path& log,
                                     const InterruptCheck& interrupted) {
  if (!kIsX86) return {};
  run_together({command + std::vector<std::string>{"-dumpversion"}}, log, interrupted);
  int major = 0;
  std::ifstream(log) >> major;
  if (major != 12) return {};
  return {"-mmove-max=128", "-mstore-max=128"};
}

/// Zig's `c++` would first build its own libc++, which takes minutes and which no kernel uses. Its
/// `cc` compiles C++ too. Either writes debug information unless told not to.
void adapt_to_zig(std::vector<std::string>& command) {
  const auto zig = std::ranges::find_if(command, [](const std::string& word) {
    return word.ends_with("zig") || word.ends_with("ziglang");
  });
  if (zig == command.end()) return;
  auto next = zig + 1;
  if (next != command.end() && (*next == "c++" || *next == "cc")) next = command.erase(next);
  command.insert(next, {"cc", "-g0"});
  for (std::string& word : command) {  // It has its own names for the levels of a processor.
    if (word.starts_with("-march=x86-64")) std::replace(word.begin() + 1, word.end(), '-', '_');
    if (word == "-march=armv8-a") word = "-mcpu=baseline";
  }
}

}  // namespace

Compiler::Compiler(const std::string& command, std::string_view processor) {
  if (os::is_program(command)) {
    command_ = {command};
  } else {
    std::istringstream words(command);
    for (std::string word; words >> word;) command_.push_back(word);
  }
  const auto program = command_.empty() ? std::nullopt : find_program(command_[0]);
  if (!program) {
    throw Error(ErrorKind::Compile,
                cat("there is no C++ compiler '", command,
                    "'. Install g++, clang++ or the Python package's `compiler` extra, name one in "
                    "TILESTITCH_CXX, or use the option interpret, which needs none."));
  }
  command_[0] = *program;
  const auto names_processor = [](const std::string& word) {
    return word.starts_with("-march=") || word.starts_with("-mcpu=");
  };
  if (std::ranges::none_of(command_, names_processor)) {
    command_.emplace_back(processor.empty() ? kThisProcessor : processor);
  }
  adapt_to_zig(command_);
}

std::string Compiler::identity() const {
  static const std::string kProcessor = processor_identity();
  const fs::path program = fs::canonical(command_[0]);
  return cat(join(command_ + kFlags + kLinkFlags, " "), "\n", kPragma, program.string(), " ",
             fs::file_size(program), " ", fs::last_write_time(program).time_since_epoch().count(),
             "\n", kProcessor);
}

fs::path Compiler::build(const Sources& sources, const fs::path& folder,
                         const InterruptCheck& interrupted) const {
  fs::path library = folder / "program.so";
  const std::vector<std::string> units = make_units(sources);
  std::vector<std::vector<std::string>> commands;
  std::vector<std::string> inputs;
  const auto command =
      command_ + kFlags + workarounds(command_, folder / "version.txt", interrupted);
  for (const std::string& unit : units) {
    const std::string source = folder / cat("unit", inputs.size(), ".cpp");
    if (!(std::ofstream(source) << unit << std::flush)) {
      throw Error(ErrorKind::Compile, "cannot write " + source);
    }
    inputs.push_back(units.size() == 1 ? source : source + ".o");
    commands.push_back(command + std::vector<std::string>{"-c", source, "-o", inputs.back()});
  }
  const fs::path log = folder / "log.txt";
  if (units.size() > 1) run_together(commands, log, interrupted);
  run_together({command + inputs + kLinkFlags + std::vector<std::string>{"-o", library}}, log,
               interrupted);
  return library;
}

}  // namespace tilestitch::codegen

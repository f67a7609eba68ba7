#include "driver/explain.h"

#include <algorithm>
#include <array>
#include <iomanip>
#include <map>
#include <sstream>

#include "codegen/text.h"
#include "ir/walk.h"

namespace tilestitch::driver {
namespace {

using namespace ir;
using codegen::cat;
using codegen::join;

std::string shown(const std::string& place) { return place.empty() ? "(no source line)" : place; }

/// "a.py:1, 2, b.py:7".
std::string brief(const std::vector<std::string>& places) {
  std::vector<std::string> parts;
  std::string file;
  for (const std::string& place : places) {
    const bool same_file = !file.empty() && place.starts_with(file);
    parts.push_back(same_file ? place.substr(file.size()) : place);
    file = place.substr(0, place.rfind(':') + 1);
  }
  return join(parts);
}

std::string names_of(const BufferSet& buffers, const BufferSet& scratch) {
  std::vector<std::string> names;
  for (const Buffer* buffer : buffers) {
    const std::string name = buffer->name.empty() ? "a temporary" : buffer->name;
    if (!scratch.contains(buffer) && std::ranges::count(names, name) == 0) names.push_back(name);
  }
  return names.empty() ? "no array" : join(names);
}

std::string tasks_of(const Launch& launch) {
  const auto tiles = launch.tiles.constant();
  if (!tiles) return "tiled by size";
  return *tiles == 1 ? "1 task" : cat(*tiles, " tasks");
}

std::string bytes_text(double bytes) {
  constexpr std::array kUnits{"bytes", "KiB", "MiB", "GiB", "TiB"};
  std::size_t unit = 0;
  for (; bytes >= 1024 && unit + 1 < kUnits.size(); ++unit) bytes /= 1024;
  std::ostringstream text;
  text << std::setprecision(4) << bytes << ' ' << kUnits[unit];
  return bytes == 1 && unit == 0 ? "1 byte" : text.str();
}

/// "weights: float32[x.shape[0], 300], 1.172 KiB * x.shape[0]". A length that is not constant
/// counts at its bound if that is small enough to mean something, as that of a tile is.
std::string describe(const Buffer& buffer) {
  constexpr i64 kTellingBound = i64{1} << 30;
  std::vector<std::string> lengths;
  double bytes = size_of(buffer.dtype);
  std::string factors;
  bool exact = true;
  for (const Expr length : buffer.shape) {
    const bool is_constant = length.constant().has_value();
    if (length->range.high <= kTellingBound || is_constant) {
      bytes *= static_cast<double>(length->range.high);
      exact &= is_constant;
      lengths.push_back(cat(is_constant ? "" : "up to ", length->range.high));
    } else {
      const bool is_argument = length->op == Op::Var && length->var->kind == Var::Kind::Size;
      lengths.push_back(is_argument ? length->var->name : "?");
      factors += " * " + lengths.back();
    }
  }
  return cat(buffer.name.empty() ? "a temporary" : buffer.name, ": ", name_of(buffer.dtype), "[",
             join(lengths), "], ", exact ? "" : "at most ", bytes_text(bytes), factors);
}

/// Null unless the statement allocates an array, and not a scalar or a slot.
const Buffer* new_array(const Stmt& stmt) {
  const auto* allocate = stmt.as<Allocate>();
  if (!allocate || allocate->buffer->storage != Buffer::Storage::Temporary) return nullptr;
  return allocate->buffer->shape.empty() ? nullptr : allocate->buffer;
}

void list_temporaries(const Block& block, bool in_kernel, std::vector<std::string>& texts) {
  for (const Stmt& stmt : block) {
    if (const Buffer* buffer = new_array(stmt)) {
      texts.push_back(cat("  ", shown(stmt.place), "  ", describe(*buffer),
                          in_kernel ? " in each task" : "", "\n"));
    }
    for (const Block* body : blocks_of(stmt)) {
      list_temporaries(*body, in_kernel || stmt.as<Launch>(), texts);
    }
  }
}

std::string describe(const Launch& launch, const Origin& origin, const Schedules& schedules) {
  const Effects effects = Effects::of(launch.body);
  std::string text = cat("  k", *origin.kernel, " at ", shown(origin.place));
  if (!origin.caller.empty()) text += " from " + origin.caller;
  text += cat(": ", launch.is_loop ? "a loop" : tasks_of(launch), "\n");
  if (origin.lines.size() > 1) text += cat("      fuses   ", brief(origin.lines), "\n");
  text += cat("      reads   ", names_of(effects.read, effects.declared), "\n");
  text += effects.written.empty()
              ? "      checks  their values\n"
              : cat("      writes  ", names_of(effects.written, effects.declared), "\n");
  if (!launch.why.empty()) text += cat("      why     ", launch.why, "\n");
  std::set<std::string> told;
  for (const std::string& schedule : schedules.at(&launch)) {
    if (told.insert(schedule).second) text += cat("      runs    ", schedule, "\n");
  }
  return text;
}

/// Unrolled code repeats itself, so each text is given once.
std::string without_repeats(const std::vector<std::string>& texts) {
  std::map<std::string, int> counts;
  for (const std::string& text : texts) ++counts[text];
  std::string all;
  for (std::string text : texts) {
    const int count = std::exchange(counts[text], 0);
    if (count > 1) text.insert(text.find('\n'), cat(" (", count, " times)"));
    if (count > 0) all += text;
  }
  return all;
}

}  // namespace

std::string explain_loops(std::span<const passes::Note> notes) {
  if (notes.empty()) return "";
  std::vector<std::string> texts;
  for (const auto& [place, text] : notes)
    texts.push_back(cat("  ", shown(place), "  ", text, "\n"));
  return "\nLoops\n" + without_repeats(texts);
}

std::string explain_kernels(const ir::Function& lowered, const Executable& executable,
                            const Schedules& schedules) {
  std::vector<std::string> texts;
  auto origin = executable.origins.begin();
  for_each_stmt(lowered.body, [&](const Stmt& stmt) {
    if (const auto* exchange = stmt.as<Exchange>()) {
      texts.push_back(cat("  ", lowered.signature.sites[exchange->site].name(), " at ",
                          shown(stmt.place), ": tasks that communicate\n"));
    }
    if (!stmt.as<Launch>()) return;
    origin = std::find_if(origin, executable.origins.end(),
                          [](const Origin& o) { return o.kernel.has_value(); });
    if (origin == executable.origins.end()) throw InternalError("a Launch was not emitted");
    texts.push_back(describe(*stmt.as<Launch>(), *origin++, schedules));
  });
  return "\nKernels\n" + (texts.empty() ? "  None: the control program does all the work.\n"
                                        : without_repeats(texts));
}

std::string explain_temporaries(const ir::Function& lowered) {
  std::vector<std::string> texts;
  list_temporaries(lowered.body, false, texts);
  return texts.empty() ? "" : "\nTemporaries\n" + without_repeats(texts);
}

std::string explain_times(std::span<const StageTime> times) {
  std::ostringstream text;
  text << "\nStages\n" << std::fixed << std::setprecision(2);
  for (const auto& [stage, took] : times) {
    text << "  " << std::left << std::setw(24) << stage << std::right << std::setw(9)
         << std::chrono::duration<double, std::milli>(took).count() << " ms\n";
  }
  return text.str();
}

}  // namespace tilestitch::driver

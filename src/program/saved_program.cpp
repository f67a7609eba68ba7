#include "program/saved_program.h"

#include <algorithm>
#include <array>
#include <bit>
#include <cstring>
#include <limits>
#include <utility>

#include "os/files.h"
#include "program/packings.h"
#include "program/real_form.h"
#include "program/tree.h"

namespace tilestitch {
namespace {

using Map = Tree::Map;
using std::to_string;

/// As in PNG, these bytes do not survive a transfer as text.
constexpr std::string_view kMagic = "\x89TSP\r\n\x1a\n";
constexpr std::size_t kVersionBytes = 4;
constexpr std::size_t kLengthBytes = 8;
static_assert(kHeaderBytes == kMagic.size() + kVersionBytes + kLengthBytes);
constexpr std::size_t kAnyCount = std::numeric_limits<int>::max();

constexpr auto kSlotKinds = SlotInfo::kKindNames;
constexpr std::string_view kRanksExtension = "ranks";
constexpr std::array kExtensions{kRanksExtension};

void append_little_endian(std::string& out, std::uint64_t number, std::size_t bytes) {
  for (std::size_t i = 0; i < bytes; ++i) out += static_cast<char>(number >> 8 * i);
}

std::uint64_t little_endian(std::string_view bytes) {
  std::uint64_t number = 0;
  for (std::size_t i = bytes.size(); i-- > 0;) {
    number = number << 8 | static_cast<std::uint8_t>(bytes[i]);
  }
  return number;
}

/// That of zlib and PNG, eight bytes at a time.
std::uint32_t crc32(std::string_view bytes) {
  // Table `n` is for a byte that has `n` more after it.
  static constexpr auto kTables = [] {
    std::array<std::array<std::uint32_t, 256>, 8> tables{};
    for (std::uint32_t byte = 0; byte < 256; ++byte) {
      std::uint32_t crc = byte;
      for (auto& table : tables) {
        for (int bit = 0; bit < 8; ++bit) crc = crc >> 1 ^ (crc & 1) * 0xedb88320;
        table[byte] = crc;
      }
    }
    return tables;
  }();
  static_assert(std::endian::native == std::endian::little);
  std::uint32_t crc = ~0U;
  for (std::uint64_t word = 0; bytes.size() >= sizeof word; bytes.remove_prefix(sizeof word)) {
    std::memcpy(&word, bytes.data(), sizeof word);
    word ^= std::exchange(crc, 0);
#pragma GCC unroll 8
    for (int i = 0; i < 8; ++i) crc ^= kTables[7 - i][word >> 8 * i & 255];
  }
  for (const char byte : bytes) crc = crc >> 8 ^ kTables[0][(crc ^ byte) & 255];
  return ~crc;
}

/// Fills in the header that `bytes` has room for, and adds the checksum.
std::string sealed(std::string bytes) {
  std::string header(kMagic);
  append_little_endian(header, kFormatVersion, kVersionBytes);
  append_little_endian(header, bytes.size() + kChecksumBytes, kLengthBytes);
  bytes.replace(0, kHeaderBytes, header);
  append_little_endian(bytes, crc32(bytes), kChecksumBytes);
  return bytes;
}

/// Checks the header, and gives the length of the whole file.
std::uint64_t length_in_header(std::string_view bytes) {
  if (bytes.empty()) throw FormatError("is empty");
  if (!kMagic.starts_with(bytes.substr(0, kMagic.size()))) {
    const bool as_text = bytes.substr(0, kMagic.size()).find("TSP") != std::string_view::npos;
    throw FormatError(as_text ? "is damaged: it seems to have been copied as text"
                              : "is not a saved Tilestitch program");
  }
  if (bytes.size() < kHeaderBytes) throw FormatError("is truncated: its header is incomplete");
  const std::uint64_t version = little_endian(bytes.substr(kMagic.size(), kVersionBytes));
  if (version == 0) throw FormatError("is damaged: it has no format version");
  if (version > kFormatVersion) {
    throw FormatError("has format version " + to_string(version) + ", but Tilestitch " +
                      std::string(release()) + " reads up to version " + to_string(kFormatVersion) +
                      "; use a newer release");
  }
  return little_endian(bytes.substr(kHeaderBytes - kLengthBytes, kLengthBytes));
}

std::string_view unframe(std::string_view bytes) {
  const std::uint64_t length = length_in_header(bytes);
  if (length != bytes.size() || length < kHeaderBytes + kChecksumBytes) {
    throw FormatError(std::string(length > bytes.size() ? "is truncated" : "is damaged") +
                      ": it has " + to_string(bytes.size()) + " bytes, but should have " +
                      to_string(length));
  }
  const std::string_view checked = bytes.substr(0, length - kChecksumBytes);
  if (crc32(checked) != little_endian(bytes.substr(checked.size()))) {
    throw FormatError("is damaged: its checksum does not match");
  }
  return checked.substr(kHeaderBytes);
}

std::optional<int> optional_below(const Tree& tree, std::size_t count) {
  return tree.is_null() ? std::nullopt : std::optional(tree.below(count));
}

Tree write_signature(const Signature& signature) {
  const auto array = [](const ArrayParameter& p) {
    return Map{{"name", p.name},
               {"dtype", p.dtype},
               {"shape", list_of(p.shape)},
               {"dense", p.layout.dense},
               {"unit_axis", p.layout.unit_axis},
               {"streamed", p.layout.streamed},
               {"written", p.written},
               {"packing", p.packing.empty() ? Tree() : Tree(p.packing)}};
  };
  const auto scalar = [](const ScalarParameter& p) {
    return Map{{"name", p.name}, {"dtype", p.dtype}};
  };
  const auto result = [](const ResultType& r) { return Map{{"dtype", r.dtype}, {"rank", r.rank}}; };
  const auto site = [](const dist::Site& s) {
    return Map{{"kind", s.name()},   {"group", s.group},
               {"dtype", s.dtype},   {"combine", dist::kCombineNames[static_cast<int>(s.combine)]},
               {"signal", s.signal}, {"place", s.place}};
  };
  Map fields{{"arrays", list_of(signature.arrays, array)},
             {"scalars", list_of(signature.scalars, scalar)},
             {"results", list_of(signature.results, result)}};
  if (!signature.sites.empty()) fields.push_back({"sites", list_of(signature.sites, site)});
  return fields;
}

ArrayParameter read_array(const Tree& tree) {
  std::vector<Dim> shape = vector_of(tree["shape"], [](const Tree& length) {
    if (!length.is_null() && length.integer() < 0) throw FormatError("a length is negative");
    return length.is_null() ? kDynamic : length.integer();
  });
  if (shape.size() > kMaxRank) throw FormatError("an array has too many axes");
  const Layout layout{tree["dense"].boolean(), optional_below(tree["unit_axis"], shape.size()),
                      tree["streamed"].boolean()};
  ArrayParameter array{tree["name"].text(), tree["dtype"].dtype(), std::move(shape), layout,
                       tree["written"].boolean()};
  const Tree& packing = tree["packing"];
  if (!packing.is_null()) array.packing = kPackings[packing.one_of(kPackings, "packed layout")];
  return array;
}

Signature read_signature(const Tree& tree) {
  const auto scalar = [](const Tree& p) {
    return ScalarParameter{p["name"].text(), p["dtype"].dtype()};
  };
  const auto result = [](const Tree& r) {
    return ResultType{r["dtype"].dtype(), optional_below(r["rank"], kMaxRank + 1)};
  };
  Signature signature{vector_of(tree["arrays"], read_array), vector_of(tree["scalars"], scalar),
                      vector_of(tree["results"], result)};
  if (tree["sites"].is_null()) return signature;
  signature.sites = vector_of(tree["sites"], [&](const Tree& s) {
    using dist::Site;
    return Site{static_cast<Site::Kind>(s["kind"].one_of(Site::kKindNames, "communication")),
                s["group"].below(signature.arrays.size()),
                s["dtype"].dtype(),
                static_cast<dist::Combine>(s["combine"].one_of(dist::kCombineNames, "reduction")),
                s["signal"].text(),
                s["place"].text()};
  });
  return signature;
}

Tree write_tables(const Executable& tables) {
  const auto error = [](const ErrorSite& e) {
    return Map{{"kind", e.kind}, {"text", list_of(e.text)}};
  };
  const auto origin = [](const Origin& o) {
    return Map{
        {"place", o.place},          {"name", o.name},    {"slot", o.slot}, {"kernel", o.kernel},
        {"lines", list_of(o.lines)}, {"caller", o.caller}};
  };
  const auto slot = [](const SlotInfo& s) {
    return Map{
        {"name", s.name}, {"kind", kSlotKinds[static_cast<int>(s.kind)]}, {"dtype", s.dtype}};
  };
  return Map{{"steering_scalars", list_of(tables.steering_scalars)},
             {"errors", list_of(tables.errors, error)},
             {"origins", list_of(tables.origins, origin)},
             {"slots", list_of(tables.slots, slot)}};
}

Executable read_tables(const Tree& tree, const SavedProgram& program) {
  Executable tables{.signature = real_form(program.signature), .name = program.name};
  tables.slots = vector_of(tree["slots"], [](const Tree& s) {
    const auto kind = static_cast<SlotInfo::Kind>(s["kind"].one_of(kSlotKinds, "kind of slot"));
    return SlotInfo{s["name"].text(), kind, s["dtype"].dtype()};
  });
  if (tables.slots.size() < program.signature.arrays.size()) throw FormatError("a slot is missing");
  tables.slot_count = static_cast<int>(tables.slots.size());
  tables.steering_scalars = vector_of(tree["steering_scalars"], [&](const Tree& scalar) {
    return scalar.below(tables.signature.scalars.size());
  });
  tables.errors = vector_of(tree["errors"], [](const Tree& e) {
    if (e["text"].list().empty()) throw FormatError("an error has no message");
    return ErrorSite{e["kind"].error_kind(), texts_of(e["text"])};
  });
  tables.origins = vector_of(tree["origins"], [&](const Tree& o) {
    return Origin{o["place"].text(),
                  o["name"].text(),
                  optional_below(o["slot"], tables.slots.size()),
                  optional_below(o["kernel"], kAnyCount),
                  texts_of(o["lines"]),
                  o["caller"].text()};
  });
  return tables;
}

Map write_code(const NativeCode& code, std::string_view target) {
  return Map{{"target", target},
             {"abi", code.abi},
             {"machine", code.machine},
             {"features", list_of(code.features)},
             {"library", Tree::Bytes{code.library}},
             {"tables", write_tables(code.tables)}};
}

/// The tables belong to the ABI, so those of another are not looked at.
NativeCode read_code(const Tree& tree, const SavedProgram& program) {
  NativeCode code{tree["abi"].text(), tree["machine"].text(), texts_of(tree["features"]),
                  std::string(tree["library"].bytes())};
  if (code.abi == abi_name()) code.tables = read_tables(tree["tables"], program);
  return code;
}

Tree write_device_code(const DeviceCode& code) {
  Map fields = write_code(code.host, "cuda");
  fields.push_back({"device", code.device});
  fields.push_back({"cubin", Tree::Bytes{code.cubin}});
  fields.push_back({"steering_arrays", list_of(code.steering_arrays)});
  return fields;
}

DeviceCode read_device_code(const Tree& tree, const SavedProgram& program) {
  const auto array = [&](const Tree& item) { return item.below(program.signature.arrays.size()); };
  return {read_code(tree, program), tree["device"].text(), std::string(tree["cubin"].bytes()),
          vector_of(tree["steering_arrays"], array)};
}

Tree write_constant(const Constant& constant) {
  return Map{{"parameter", constant.parameter},
             {"shape", list_of(std::span(constant.array.shape).first(constant.array.rank))},
             {"data", Tree::Bytes{constant.bytes(), true}}};
}

std::vector<Constant> read_constants(const Tree& list, const Signature& signature,
                                     const std::shared_ptr<void>& owner) {
  int next = 0;
  return vector_of(list, [&](const Tree& tree) {
    const int parameter = tree["parameter"].below(signature.arrays.size());
    if (parameter < next) throw FormatError("its stored arrays are out of order");
    next = parameter + 1;
    if (std::ranges::count(signature.sites, parameter, &dist::Site::group) > 0) {
      throw FormatError("it stores a group");
    }
    const auto shape =
        vector_of(tree["shape"], [](const Tree& length) { return length.integer(); });
    return Constant::from_bytes(signature, parameter, shape, tree["data"].bytes(), owner);
  });
}

SavedProgram read_body(const Tree& tree, const std::shared_ptr<void>& owner) {
  for (const Tree& extension : tree["needs"].list()) extension.one_of(kExtensions, "extension");
  SavedProgram program{.release = tree["release"].text(),
                       .name = tree["name"].text(),
                       .grain = tree["grain"].integer(),
                       .fuse = tree["fuse"].boolean(),
                       .signature = read_signature(tree["signature"]),
                       .ir = std::string(tree["ir"].bytes()),
                       .explanation = tree["explanation"].text()};
  program.constants = read_constants(tree["constants"], program.signature, owner);
  for (const auto& [key, value] : tree["metadata"].map()) program.metadata[key] = value.text();
  for (const Tree& code : tree["code"].list()) {
    if (code["target"].text() == "cpu") program.code = read_code(code, program);
    if (code["target"].text() == "cuda") program.device_code = read_device_code(code, program);
  }
  return program;
}

}  // namespace

std::string frame(std::string_view body) {
  return sealed(std::string(kHeaderBytes, '\0').append(body));
}

std::string encode(const SavedProgram& program) {
  Map metadata;
  for (const auto& [key, value] : program.metadata) metadata.push_back({key, value});
  Tree::List code;
  if (program.code) code.emplace_back(write_code(*program.code, "cpu"));
  if (program.device_code) code.push_back(write_device_code(*program.device_code));
  Tree::List needs;
  if (!program.signature.sites.empty()) needs.emplace_back(kRanksExtension);
  const Tree tree = Map{{"needs", std::move(needs)},
                        {"release", program.release},
                        {"name", program.name},
                        {"grain", program.grain},
                        {"fuse", program.fuse},
                        {"signature", write_signature(program.signature)},
                        {"metadata", std::move(metadata)},
                        {"explanation", program.explanation},
                        {"ir", Tree::Bytes{program.ir}},
                        {"code", std::move(code)},
                        {"constants", list_of(program.constants, write_constant)}};
  std::string bytes(kHeaderBytes, '\0');
  tree.encode(bytes);
  return sealed(std::move(bytes));
}

SavedProgram decode(std::string_view bytes, const std::shared_ptr<void>& owner) {
  const std::string_view body = unframe(bytes);
  try {
    return read_body(Tree::decode(body), owner);
  } catch (const FormatError& error) {
    throw FormatError(std::string("cannot be read: ") + error.what());
  }
}

SavedProgram read_program(const std::filesystem::path& path) {
  try {
    if (std::filesystem::is_fifo(path)) return decode(os::read_bytes(path));
    // The header comes first, so that a device that never ends is not read.
    length_in_header(os::read_bytes(path, kHeaderBytes));
    const os::MappedFile file = os::map_file(path);
    return decode(file.bytes, file.owner);
  } catch (const FormatError& error) {
    throw Error(ErrorKind::Value, path.string() + " " + error.what());
  }
}

}  // namespace tilestitch

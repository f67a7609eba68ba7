#include "program/tree.h"

#include <algorithm>
#include <array>
#include <bit>
#include <limits>

namespace tilestitch {
namespace {

/// CBOR's major types, and the three simple values that are used.
enum Major : std::uint8_t { kUnsigned, kNegative, kBytes, kText, kList, kMap, kSimple = 7 };
enum Simple : std::uint8_t { kFalse = 20, kTrue, kNull };

/// Arguments below this are in the first byte. From it on, they take 1, 2, 4 or 8 more bytes.
constexpr int kLongArgument = 24;
constexpr int kDeepest = 2000;

/// In the order of `ErrorKind`.
constexpr std::array<std::string_view, 13> kErrorKinds{
    "compile",   "index",     "value",   "type",    "zero_division", "overflow", "memory",
    "assertion", "interrupt", "timeout", "runtime", "key",           "linalg"};

void write_head(std::string& out, Major major, std::uint64_t argument) {
  if (argument < kLongArgument) {
    out += static_cast<char>(major << 5 | argument);
    return;
  }
  const unsigned bytes = std::bit_ceil(static_cast<unsigned>(std::bit_width(argument) + 7) / 8);
  out += static_cast<char>(major << 5 | (kLongArgument + std::countr_zero(bytes)));
  for (unsigned i = bytes; i-- > 0;) out += static_cast<char>(argument >> 8 * i);
}

void write_string(std::string& out, Major major, std::string_view text) {
  write_head(out, major, text.size());
  out += text;
}

/// Writes a field after which the bytes of the next, of that key and size, are aligned.
void write_padding(std::string& out, std::string_view key, std::size_t size) {
  constexpr std::size_t kLeast = 24;  // From here to 255, a length takes one byte.
  write_string(out, kText, "padding");
  std::string heads;
  write_string(heads, kBytes, std::string(kLeast, '\0'));
  write_string(heads, kText, key);
  write_head(heads, kBytes, size);
  const std::size_t missing = -(out.size() + heads.size()) % Tree::kAlignment;
  write_string(out, kBytes, std::string(kLeast + missing, '\0'));
}

class Decoder {
 public:
  explicit Decoder(std::string_view bytes) : rest_(bytes) {}

  bool at_end() const { return rest_.empty(); }

  Tree read(int depth) {
    if (depth > kDeepest) throw FormatError("its values are nested too deeply");
    const auto head = static_cast<std::uint8_t>(take(1)[0]);
    if (head == (kSimple << 5 | kNull)) return {};
    if (head == (kSimple << 5 | kTrue)) return true;
    if (head == (kSimple << 5 | kFalse)) return false;
    const std::int64_t argument = read_argument(head & 31);
    switch (head >> 5) {
      case kUnsigned: return argument;
      case kNegative: return -1 - argument;
      case kBytes: return Tree::Bytes{take(argument)};
      case kText: return take(argument);
      case kList: return read_list(argument, depth + 1);
      case kMap: return read_map(argument, depth + 1);
      default: throw FormatError("a value has an unknown type");
    }
  }

 private:
  std::string_view take(std::int64_t count) {
    if (count > std::ssize(rest_)) throw FormatError("a value runs past its end");
    const std::string_view taken = rest_.substr(0, count);
    rest_.remove_prefix(count);
    return taken;
  }

  std::int64_t read_argument(int code) {
    if (code < kLongArgument) return code;
    if (code > kLongArgument + 3) throw FormatError("a value has no length");
    std::uint64_t argument = 0;
    for (const char byte : take(1 << (code - kLongArgument))) {
      argument = argument << 8 | static_cast<std::uint8_t>(byte);
    }
    if (argument > std::numeric_limits<std::int64_t>::max()) {
      throw FormatError("a number needs more than 64 bits");
    }
    return static_cast<std::int64_t>(argument);
  }

  // Nothing is reserved, so a false count costs no memory.
  Tree read_list(std::int64_t count, int depth) {
    Tree::List list;
    while (count-- > 0) list.push_back(read(depth));
    return list;
  }

  Tree read_map(std::int64_t count, int depth) {
    Tree::Map map;
    while (count-- > 0) map.push_back({read(depth).text(), read(depth)});
    return map;
  }

  std::string_view rest_;
};

}  // namespace

Tree::Tree() = default;
Tree::Tree(bool value) : value_(value) {}
Tree::Tree(int value) : value_(std::int64_t{value}) {}
Tree::Tree(std::int64_t value) : value_(value) {}
Tree::Tree(std::string text) : value_(std::move(text)) {}
Tree::Tree(std::string_view text) : value_(std::string(text)) {}
Tree::Tree(const char* text) : value_(std::string(text)) {}
Tree::Tree(DType dtype) : Tree(name_of(dtype)) {}
Tree::Tree(Bytes bytes) : value_(bytes) {}
Tree::Tree(ErrorKind kind) : Tree(kErrorKinds.at(static_cast<std::size_t>(kind))) {}
Tree::Tree(List list) : value_(std::move(list)) {}
Tree::Tree(Map map) : value_(std::move(map)) {}
Tree::Tree(const Tree&) = default;
Tree::Tree(Tree&&) noexcept = default;
Tree& Tree::operator=(const Tree&) = default;
Tree& Tree::operator=(Tree&&) noexcept = default;
Tree::~Tree() = default;

template <class T>
const T& Tree::get(const char* expected) const {
  if (const T* value = std::get_if<T>(&value_)) return *value;
  throw FormatError(std::string(expected) + " is missing");
}

bool Tree::boolean() const { return get<bool>("a truth value"); }
std::int64_t Tree::integer() const { return get<std::int64_t>("a number"); }
const std::string& Tree::text() const { return get<std::string>("a text"); }
std::string_view Tree::bytes() const { return get<Bytes>("a string of bytes").view; }
const Tree::List& Tree::list() const { return get<List>("a list"); }
const Tree::Map& Tree::map() const { return get<Map>("a map"); }

int Tree::below(std::size_t count) const {
  if (integer() < 0 || std::cmp_greater_equal(integer(), count)) {
    throw FormatError("the number " + std::to_string(integer()) + " is out of range");
  }
  return static_cast<int>(integer());
}

int Tree::one_of(std::span<const std::string_view> names, std::string_view what) const {
  const auto found = std::ranges::find(names, text());
  if (found != names.end()) return static_cast<int>(found - names.begin());
  std::string shown = text().substr(0, 40);
  std::ranges::replace_if(
      shown, [](char c) { return c < ' ' || c > '~'; }, '?');
  throw FormatError("this release has no " + std::string(what) + " '" + shown + "'");
}

DType Tree::dtype() const {
  std::array<std::string_view, kDTypeCount> names;
  for (std::size_t i = 0; i < names.size(); ++i) names[i] = name_of(static_cast<DType>(i));
  return static_cast<DType>(one_of(names, "dtype"));
}

ErrorKind Tree::error_kind() const {
  return static_cast<ErrorKind>(one_of(kErrorKinds, "kind of error"));
}

const Tree& Tree::operator[](std::string_view key) const {
  static const Tree kAbsent;
  const auto found = std::ranges::find(map(), key, &Field::key);
  return found == map().end() ? kAbsent : found->value;
}

void Tree::encode(std::string& out) const {
  if (const auto* truth = std::get_if<bool>(&value_)) {
    write_head(out, kSimple, *truth ? kTrue : kFalse);
  } else if (const auto* number = std::get_if<std::int64_t>(&value_)) {
    write_head(out, *number < 0 ? kNegative : kUnsigned, *number < 0 ? -1 - *number : *number);
  } else if (const auto* text = std::get_if<std::string>(&value_)) {
    write_string(out, kText, *text);
  } else if (const auto* bytes = std::get_if<Bytes>(&value_)) {
    write_string(out, kBytes, bytes->view);
  } else if (const auto* list = std::get_if<List>(&value_)) {
    write_head(out, kList, list->size());
    for (const Tree& item : *list) item.encode(out);
  } else if (const auto* map = std::get_if<Map>(&value_)) {
    const auto is_aligned = [](const Field& field) {
      const auto* held = std::get_if<Bytes>(&field.value.value_);
      return held != nullptr && held->is_aligned;
    };
    write_head(out, kMap, map->size() + std::ranges::count_if(*map, is_aligned));
    for (const Field& field : *map) {
      if (is_aligned(field)) write_padding(out, field.key, field.value.bytes().size());
      write_string(out, kText, field.key);
      field.value.encode(out);
    }
  } else {
    write_head(out, kSimple, kNull);
  }
}

Tree Tree::decode(std::string_view bytes) {
  Decoder decoder(bytes);
  Tree tree = decoder.read(0);
  if (!decoder.at_end()) throw FormatError("bytes follow the last value");
  return tree;
}

std::vector<std::string> texts_of(const Tree& list) {
  return vector_of(list, [](const Tree& item) { return item.text(); });
}

}  // namespace tilestitch

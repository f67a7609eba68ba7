// The values that a saved program is made of, and their encoding: a subset of CBOR (RFC 8949).
#pragma once

#include <cstdint>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <utility>
#include <variant>
#include <vector>

#include "tilestitch/dtype.h"
#include "tilestitch/errors.h"

namespace tilestitch {

/// A file does not hold what it should. The reader adds the file's name.
class FormatError : public std::runtime_error {
 public:
  using std::runtime_error::runtime_error;
};

/// Each accessor throws `FormatError` if the value is of another type.
class Tree {
 public:
  struct Field;
  using List = std::vector<Tree>;
  using Map = std::vector<Field>;
  static constexpr std::size_t kAlignment = 64;
  /// Borrowed from whoever made the tree, or from the bytes that it was decoded from.
  struct Bytes {
    std::string_view view;
    /// As the value of a field, it starts at a multiple of `kAlignment` in the encoded bytes. A
    /// field named "padding" then comes before it.
    bool is_aligned = false;
  };

  // These are out of line, because `Field` is not complete here.
  Tree();
  Tree(bool value);
  Tree(int value);
  Tree(std::int64_t value);
  Tree(std::string text);
  Tree(std::string_view text);
  Tree(const char* text);
  Tree(DType dtype);
  Tree(ErrorKind kind);
  Tree(Bytes bytes);
  Tree(List list);
  Tree(Map map);
  template <class T>
  Tree(const std::optional<T>& value) : Tree(value ? Tree(*value) : Tree()) {}
  Tree(const Tree&);
  Tree(Tree&&) noexcept;
  Tree& operator=(const Tree&);
  Tree& operator=(Tree&&) noexcept;
  ~Tree();

  bool is_null() const { return value_.index() == 0; }
  bool boolean() const;
  std::int64_t integer() const;
  /// An integer from 0 to `count - 1`.
  int below(std::size_t count) const;
  const std::string& text() const;
  std::string_view bytes() const;
  DType dtype() const;
  ErrorKind error_kind() const;
  /// The position of the text among `names`. `what` is for the error.
  int one_of(std::span<const std::string_view> names, std::string_view what) const;
  const List& list() const;
  const Map& map() const;
  /// Null if the map has no such key. Readers ignore keys that they do not know.
  const Tree& operator[](std::string_view key) const;

  void encode(std::string& out) const;
  static Tree decode(std::string_view bytes);

 private:
  template <class T>
  const T& get(const char* expected) const;

  std::variant<std::monostate, bool, std::int64_t, std::string, Bytes, List, Map> value_;
};

struct Tree::Field {
  std::string key;
  Tree value;
};

/// The list of `convert(item)` for each item.
template <class Items, class Convert>
Tree list_of(const Items& items, Convert convert) {
  Tree::List list;
  list.reserve(items.size());
  for (const auto& item : items) list.emplace_back(convert(item));
  return list;
}

template <class Items>
Tree list_of(const Items& items) {
  return list_of(items, [](const auto& item) { return Tree(item); });
}

/// The vector of `convert(item)` for each item of a list.
template <class Convert>
auto vector_of(const Tree& list, Convert convert) {
  std::vector<std::decay_t<decltype(convert(list))>> items;
  items.reserve(list.list().size());
  for (const Tree& item : list.list()) items.push_back(convert(item));
  return items;
}

std::vector<std::string> texts_of(const Tree& list);

}  // namespace tilestitch

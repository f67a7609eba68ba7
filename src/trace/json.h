// Writes JSON to a file as it goes.
#pragma once

#include <concepts>
#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

#include "os/files.h"

namespace tilestitch::trace {

/// Nanoseconds, to be written as the microseconds that the Trace Event format has.
struct Microseconds {
  std::int64_t nanoseconds;
};

class Json {
 public:
  explicit Json(os::AtomicFile& file) : file_(file) {}
  void flush();

  void value(std::string_view text);
  void value(const char* text) { value(std::string_view(text)); }
  void value(Microseconds time);
  template <std::integral Number>
  void value(Number number) {
    literal(std::to_string(number));
  }
  template <class T>
  void value(const std::optional<T>& given) {
    given ? value(*given) : literal("null");
  }

  /// `body` writes the fields or the items.
  template <class Body>
  void object(Body body) {
    open('{');
    body();
    close('}');
  }
  template <class Body>
  void list(Body body) {
    open('[');
    body();
    close(']');
  }

  /// Its value is what is written next.
  Json& key(std::string_view name);
  template <class T>
  void field(std::string_view name, const T& given) {
    key(name).value(given);
  }
  /// A field that lists `get(item)` for each item.
  template <class Items, class Get>
  void column(std::string_view name, const Items& items, Get get) {
    key(name).list([&] {
      for (const auto& item : items) value(get(item));
    });
  }
  /// A field that lists objects, whose fields `write(item)` writes.
  template <class Items, class Write>
  void objects(std::string_view name, const Items& items, Write write) {
    key(name).list([&] {
      for (const auto& item : items) object([&] { write(item); });
    });
  }

 private:
  void literal(std::string_view text);
  void open(char bracket);
  void close(char bracket);

  os::AtomicFile& file_;
  std::string text_;
  bool needs_comma_ = false;
};

}  // namespace tilestitch::trace

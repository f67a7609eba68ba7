// How the builder learns the lines of its caller, for errors, traces and `explain`. Nothing here
// needs to be named: the compiler fills it in.
#pragma once

#include <concepts>
#include <cstdint>
#include <initializer_list>
#include <iterator>
#include <source_location>
#include <type_traits>
#include <utility>
#include <vector>

namespace tilestitch::builder {

#ifdef __cpp_lib_source_location
using Here = std::source_location;
#else
/// Stands in for `std::source_location`, which Clang has only from version 15.
struct Here {
  static Here current(const char* file = __builtin_FILE(), unsigned number = __builtin_LINE()) {
    return {file, number};
  }
  const char* file_name() const { return file; }
  unsigned line() const { return number; }

  const char* file;
  unsigned number;
};
#endif

/// The same type under every compiler, so that it can be passed to the library.
struct SourceLine {
  SourceLine(const Here& here) : file(here.file_name()), number(here.line()) {}

  const char* file;
  std::uint_least32_t number;
};

/// An argument, and the line that passes it. An operator can have no default argument of its own,
/// but the conversion of its operand can.
template <class T>
struct Located {
  template <std::convertible_to<T> From>
  Located(From&& from, SourceLine at = Here::current())
      : value(std::forward<From>(from)), line(at) {}

  T value;
  SourceLine line;
};

template <class T>
struct Located<std::vector<T>> {
  Located(std::vector<T> items, SourceLine at = Here::current())
      : value(std::move(items)), line(at) {}
  Located(std::initializer_list<T> items, SourceLine at = Here::current())
      : value(items), line(at) {}
  template <std::input_iterator Iterator>
  Located(Iterator first, Iterator last, SourceLine at = Here::current())
      : value(first, last), line(at) {}

  std::vector<T> value;
  SourceLine line;
};

/// The first parameter of an operation: pass it a `T`. The library, and a front end that names its
/// own places with `Flow::set_place`, define this macro and call the operations directly.
#ifdef TILESTITCH_FRONT_END
template <class T>
using At = std::conditional_t<std::is_trivially_copyable_v<T>, T, const T&>;
#else
template <class T>
using At = Located<T>;
#endif

}  // namespace tilestitch::builder

// Guards: all that a compilation assumed of its arguments, globals and closures, as a list of reads
// to repeat at each call. Passing them also gathers the call's arrays and scalars.
#pragma once

#include <cstdint>
#include <vector>

#include "call.h"

namespace tilestitch::python {

/// Reads one object, and tests it. Objects are numbered as they are read; 0 is the argument tuple.
struct Guard {
  enum class Access : std::uint8_t {
    Root,       ///< `key` itself.
    Item,       ///< `parent[key]`, of a tuple, list or dict.
    Attribute,  ///< `getattr(parent, key)`.
    Declared,   ///< What the class `parent`, or a base, holds under `key`. No descriptor is run.
    Code,       ///< `key.__code__`, of a function.
    Call,       ///< `key(parent)`: any other read, which is evaluated again.
  };
  enum class Test : std::uint8_t {
    Absent,  ///< There is no such item or attribute.
    Is,      ///< It is `expected`.
    Same,    ///< The bool `expected` says whether objects `parent` and `parameter` are one.
    Equals,  ///< It has the type and value of `expected`.
    Type,    ///< Its type is `expected`.
    Length,  ///< It has `expected` items.
    Keys,    ///< Its keys are those of the tuple `expected`, in order.
    Scalar,  ///< Its type is `expected`, and it is the next scalar parameter.
    Held,    ///< It is a context manager, which is entered for as long as the program runs.
    Array,   ///< Its type is `expected`, and it is array parameter `parameter`.
  };

  std::size_t parent = 0;
  Access access = Access::Root;
  nb::object key;
  Test test = Test::Is;
  nb::object expected;
  std::size_t parameter = 0;
  ArraySource source;
};

/// Gathers into an empty `call`, and counts the guards that pass before the first that fails.
std::size_t check_guards(const std::vector<Guard>& guards, const Signature& signature,
                         nb::handle arguments, Call& call);

}  // namespace tilestitch::python

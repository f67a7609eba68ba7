// The errors that compiling and running raise.
#pragma once

#include <cstdint>
#include <stdexcept>
#include <string>

namespace tilestitch {

/// Each kind is raised in Python as the exception of the same name.
enum class ErrorKind : std::uint8_t {
  Compile,
  Index,
  Value,
  Type,
  ZeroDivision,
  Overflow,
  Memory,
  Assertion,
  Interrupt,
  Timeout,
  Runtime,
  Key,
  LinAlg,
};

/// A fault in the user's program, its arguments or its environment.
class Error : public std::runtime_error {
 public:
  Error(ErrorKind kind, const std::string& message) : std::runtime_error(message), kind_(kind) {}
  ErrorKind kind() const { return kind_; }

 private:
  ErrorKind kind_;
};

/// A fault in Tilestitch itself.
class InternalError : public std::logic_error {
 public:
  explicit InternalError(const std::string& message)
      : std::logic_error("internal error in Tilestitch: " + message) {}
};

}  // namespace tilestitch

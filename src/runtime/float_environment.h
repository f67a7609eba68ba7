// One floating-point environment for every thread that runs tasks.
#pragma once

#if !defined(__x86_64__)
#include <cfenv>
#endif

namespace tilestitch::runtime {

/// While it lives, this thread rounds to nearest, keeps subnormals and traps on nothing.
class DefaultFloatEnvironment {
 public:
  DefaultFloatEnvironment(const DefaultFloatEnvironment&) = delete;
  DefaultFloatEnvironment& operator=(const DefaultFloatEnvironment&) = delete;

#if defined(__x86_64__)
  // Generated code never uses the x87 unit, whose state costs more to swap than a short call.
  DefaultFloatEnvironment() {
    if (differs()) __builtin_ia32_ldmxcsr(kDefault);
  }
  ~DefaultFloatEnvironment() {
    if (differs()) __builtin_ia32_ldmxcsr(saved_);
  }

 private:
  static constexpr unsigned kDefault = 0x1F80;
  static constexpr unsigned kStatusFlags = 0x3F;

  bool differs() const { return (saved_ & ~kStatusFlags) != kDefault; }

  unsigned saved_ = __builtin_ia32_stmxcsr();
#else
  DefaultFloatEnvironment() {
    std::fegetenv(&saved_);
    std::fesetenv(FE_DFL_ENV);
  }
  ~DefaultFloatEnvironment() { std::fesetenv(&saved_); }

 private:
  std::fenv_t saved_;
#endif
};

}  // namespace tilestitch::runtime

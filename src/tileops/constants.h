// The constants of the transcendental functions.
//
// Each array is a polynomial, lowest power first: a minimax fit, by Remez's exchange, that is
// weighted by its effect on the relative error of the function that uses it.
#pragma once

#include "tileops/vector.h"

namespace tilestitch::tile {

template <class T>
struct Constants;

template <>
struct Constants<f32> {
  static constexpr int kFractionBits = 23;
  static constexpr int kBias = 127;
  /// Adding it rounds to an integer, which the low bits of the sum then hold.
  static constexpr f32 kRounder = 0x1.8p23f;
  static constexpr f32 kLeastNormal = 0x1p-126f;
  /// Beyond it, exp is 0 or infinite.
  static constexpr f32 kExpLimit = 105;
  /// Just past where expm1 overflows.
  static constexpr f32 kExpm1Limit = 89;
  /// Beyond it, erf rounds to 1.
  static constexpr f32 kErfLimit = 4;
  /// Up to it, three parts of pi reduce an angle well enough.
  static constexpr f32 kAngleLimit = 0x1p17f;
  /// A sum whose first part has so few bits that any exponent times it is exact.
  static constexpr f32 kLn2[] = {0x1.62e4p-1f, 0x1.7f7d1cp-20f};
  static constexpr f32 kPi[] = {0x1.921fb6p+1f, -0x1.777a5cp-24f, -0x1.ee59dap-49f};
  static constexpr f32 kTwoThirds[] = {0x1.555556p-1f, -0x1.555556p-26f};

  /// (exp(r) - 1) / r for |r| <= log(2) / 2.
  static constexpr f32 kExp[] = {0x1.fffff6p-1f, 0x1.fffdc4p-2f, 0x1.555a6cp-3f, 0x1.573aacp-5f,
                                 0x1.0fa7fap-7f};
  /// (exp(r) - 1 - r) / r^2 for |r| <= log(2) / 2.
  static constexpr f32 kExpm1[] = {0x1.fffffep-2f, 0x1.5554bp-3f, 0x1.555674p-5f, 0x1.12279ap-7f,
                                   0x1.6bec3cp-10f};
  /// (2 atanh(s) - 2 s) / s^3 in s^2, for |s| <= 0.1716.
  static constexpr f32 kLog[] = {0x1.55557ap-1f, 0x1.995eb8p-2f, 0x1.31e33cp-2f};
  /// (2 atanh(s) - 2 s - 2 s^3 / 3) / s^5, likewise.
  static constexpr f32 kLogTail[] = {0x1.999ap-2f, 0x1.245296p-2f, 0x1.df9d7p-3f};
  /// (sin(r) - r) / r^3 in r^2, for |r| <= 1.6.
  static constexpr f32 kSin[] = {-0x1.55554ap-3f, 0x1.110e9p-7f, -0x1.9f62ep-13f, 0x1.5cfd3cp-19f};
  /// (cos(r) - 1) / r^2 in r^2, for |r| <= 0.82.
  static constexpr f32 kCos[] = {-0x1p-1f, 0x1.555538p-5f, -0x1.6c05d4p-10f, 0x1.98968p-16f};
  /// erf(x) / x - 1 in x^2, for |x| <= 1.
  static constexpr f32 kErf[] = {0x1.06eba8p-3f, -0x1.81273ep-2f,  0x1.ce2d2p-4f,  -0x1.b7fbb4p-6f,
                                 0x1.5419eep-8f, -0x1.a485c2p-11f, 0x1.4ae468p-14f};
  /// log(erfc(1 + t)) for t from 0 to where erf rounds to 1.
  static constexpr f32 kErfc[] = {-0x1.d97fcp+0f,  -0x1.51c9aap+1f, -0x1.afad36p-1f,
                                  -0x1.53f936p-5f, 0x1.441a92p-7f,  -0x1.deb63cp-10f,
                                  0x1.8529ep-13f};
};

template <>
struct Constants<f64> {
  static constexpr int kFractionBits = 52;
  static constexpr int kBias = 1023;
  static constexpr f64 kRounder = 0x1.8p52;
  static constexpr f64 kLeastNormal = 0x1p-1022;
  static constexpr f64 kExpLimit = 746;
  static constexpr f64 kExpm1Limit = 710;
  static constexpr f64 kErfLimit = 6;
  static constexpr f64 kAngleLimit = 0x1p30;
  static constexpr f64 kLn2[] = {0x1.62e42fefa2p-1, 0x1.9ef35793c7673p-41};
  static constexpr f64 kPi[] = {0x1.921fb54442d18p+1, 0x1.1a62633145c07p-53,
                                -0x1.f1976b7ed8fbcp-109};
  static constexpr f64 kTwoThirds[] = {0x1.5555555555555p-1, 0x1.5555555555555p-55};

  static constexpr f64 kExp[] = {0x1p+0,
                                 0x1.000000000000bp-1,
                                 0x1.55555555554b3p-3,
                                 0x1.5555555550153p-5,
                                 0x1.111111112fa69p-7,
                                 0x1.6c16c18569dd1p-10,
                                 0x1.a01a011149216p-13,
                                 0x1.a0199731a2e88p-16,
                                 0x1.71df498c977fbp-19,
                                 0x1.28afbfd04569fp-22,
                                 0x1.ad58c731df376p-26};
  static constexpr f64 kExpm1[] = {0x1p-1,
                                   0x1.5555555555559p-3,
                                   0x1.555555555553fp-5,
                                   0x1.111111110f6cfp-7,
                                   0x1.6c16c16c1f04fp-10,
                                   0x1.a01a01afd940fp-13,
                                   0x1.a01a017bdee5ap-16,
                                   0x1.71ddf86f30802p-19,
                                   0x1.27e535e27aa3ap-22,
                                   0x1.af5e934eecd83p-26,
                                   0x1.1ee9176aecac5p-29};
  static constexpr f64 kLog[] = {0x1.5555555555592p-1, 0x1.999999997fd77p-2, 0x1.24924941f505ap-2,
                                 0x1.c71c5205fc763p-3, 0x1.74663fa413323p-3, 0x1.39a1a6e1bba62p-3,
                                 0x1.2f0633e9a3534p-3};
  static constexpr f64 kLogTail[] = {
      0x1.9999999999b3p-2,  0x1.2492492457d11p-2, 0x1.c71c722d6cf53p-3, 0x1.745ce9e11803ep-3,
      0x1.3b1eec74964aep-3, 0x1.0f7fdfd5d5a65p-3, 0x1.0e4308c462b9dp-3};
  static constexpr f64 kSin[] = {
      -0x1.5555555555555p-3, 0x1.11111111110a9p-7,  -0x1.a01a01a0132cp-13,  0x1.71de3a51efcf9p-19,
      -0x1.ae645485510ep-26, 0x1.6123b9799e26ap-33, -0x1.ae3e7f5724423p-41, 0x1.87ace0f9cf1b3p-49};
  static constexpr f64 kCos[] = {-0x1p-1,
                                 0x1.555555555552ap-5,
                                 -0x1.6c16c16c126e4p-10,
                                 0x1.a01a019984ad2p-16,
                                 -0x1.27e4f61b5f4acp-22,
                                 0x1.1ee8c2adf8ce3p-29,
                                 -0x1.8f22a3c368ef8p-37};
  static constexpr f64 kErf[] = {
      0x1.06eba8214db68p-3,  -0x1.812746b0379c2p-2,  0x1.ce2f21a041012p-4,  -0x1.b82ce31206156p-6,
      0x1.565bccfa97d97p-8,  -0x1.c02db07295fcdp-11, 0x1.f9a2bf6bdb6ecp-14, -0x1.f4ca9426abdf9p-17,
      0x1.b98277072c18ap-20, -0x1.5c16cc0588374p-23, 0x1.d783ffa021f03p-27, -0x1.acde5efee4482p-31};
  static constexpr f64 kErfc[] = {
      -0x1.d97fbf27aa2a1p+0,  -0x1.51c9b0006c236p+1,  -0x1.afabc11a295f7p-1,
      -0x1.5477f09c031f5p-5,  0x1.48c9d3eb0f937p-7,   -0x1.033f65ae61e26p-9,
      0x1.f1b388ffc6418p-13,  0x1.b8dea993e5d4dp-16,  -0x1.c7a79b54e1456p-16,
      0x1.426c2ca315adfp-17,  -0x1.1476e152dd639p-19, 0x1.32e9a72755dbbp-23,
      0x1.a2d8a4511e4a5p-24,  -0x1.bee41873b13e9p-25, 0x1.00199edab0409p-26,
      -0x1.897b384bd78a5p-29, 0x1.94b2ff7adb9abp-32,  -0x1.faa0dd1bc0695p-36,
      0x1.24454b60cd49ap-40};
};

}  // namespace tilestitch::tile

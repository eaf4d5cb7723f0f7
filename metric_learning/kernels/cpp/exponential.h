// e^x and GELU on vectors, to about the precision of float32. A NaN stays a NaN.
#pragma once

#include "simd.h"

namespace fused {

// For x <= 0. It levels off at e^-80, where the result's exponent still fits.
FUSED_INLINE inline Vec exp_of_negative(Vec x) {
  x = x < -80 ? splat(-80) : x;
  const Ints twos = __builtin_convertvector(x * 1.44269504f - 0.5f, Ints);
  const Vec whole = __builtin_convertvector(twos, Vec);
  const Vec rest = x - whole * 0.693359375f + whole * 2.12194440e-4f;  // ln 2, in two parts
  Vec series = rest * (1.f / 720) + 1.f / 120;
  series = series * rest + 1.f / 24;
  series = series * rest + 1.f / 6;
  series = series * rest + 0.5f;
  series = series * rest + 1;
  return (series * rest + 1) * Vec((twos + 127) << 23);
}

FUSED_INLINE inline Vec normal_density(Vec x) {
  return 0.398942280f * exp_of_negative(-0.5f * x * x);
}

// Abramowitz and Stegun's formula 26.2.17.
FUSED_INLINE inline Vec normal_distribution(Vec x) {
  const Vec t = 1 / (1 + 0.2316419f * Vec(Bits(x) & 0x7fffffff));
  Vec series = t * 1.330274429f - 1.821255978f;
  series = series * t + 1.781477937f;
  series = series * t - 0.356563782f;
  series = series * t + 0.319381530f;
  const Vec tail = normal_density(x) * (t * series);
  return x < 0 ? tail : 1 - tail;
}

FUSED_INLINE inline Vec gelu(Vec x) { return x * normal_distribution(x); }
FUSED_INLINE inline Vec gelu_slope(Vec x) { return normal_distribution(x) + x * normal_density(x); }

}  // namespace fused

// e^x and GELU on vectors, to about the precision of float32. A NaN stays a NaN.
#pragma once

#include "simd.h"

namespace fused {

constexpr float log2_e = 1.44269504f;

// 2^x for x <= 0, as exact as `type` can hold. It levels off at 2^-115, where the result's exponent
// still fits. The series are minimax fits on [-1/2, 1/2].
template <Number type = Number::float32>
FUSED_INLINE inline Vec exp2_of_negative(Vec x) {
  constexpr float shift = 0x1.8p23f + 127;  // leaves the biased exponent in the low bits
  x = larger(splat(-115), x);
  const Vec shifted = x + shift, rest = x - (shifted - shift);
  Vec series = (rest * 0.0550089f + 0.2422110f) * rest + 0.6932829f;
  if constexpr (type == Number::float32) {
    series = (rest * 0.00132647273f + 0.00967151305f) * rest + 0.0555073375f;
    series = (series * rest + 0.240222421f) * rest + 0.693146978f;
  }
  return (series * rest + 1) * Vec(Bits(shifted) << 23);
}

FUSED_INLINE inline Vec exp_of_negative(Vec x) { return exp2_of_negative(x * log2_e); }

FUSED_INLINE inline Vec normal_density(Vec x) {
  return 0.398942280f * exp_of_negative(-0.5f * x * x);
}

// Abramowitz and Stegun's formula 26.2.19: the tail is half a polynomial to the power of -16.
FUSED_INLINE inline Vec normal_distribution(Vec x) {
  const Vec t = Vec(Bits(x) & 0x7fffffff), square = t * t;
  const Vec low = 0.0498673470f + 0.0211410061f * t, middle = 0.0032776263f + 0.0000380036f * t;
  const Vec high = 0.0000488906f + 0.0000053830f * t;
  Vec power = 1 + t * (low + square * (middle + square * high));
#pragma GCC unroll 4
  for (int i = 0; i < 4; ++i) power *= power;
  const Vec tail = 0.5f / power;
  return x < 0 ? tail : 1 - tail;
}

// The tanh form of GELU takes this for the normal distribution: 1 / (1 + e^-(a x + b x^3)).
constexpr float logistic_a = 1.59576912f, logistic_b = 0.044715f * logistic_a;

FUSED_INLINE inline Vec logistic_distribution(Vec x) {
  const Vec minus_size = Vec(Bits(x * (logistic_a + logistic_b * x * x)) | 0x80000000);
  const Vec upper = 1 / (1 + exp_of_negative(minus_size));
  return x < 0 ? 1 - upper : upper;
}

// Python's `gelu` attribute counts in this order.
enum class Gelu { none, exact, tanh };

FUSED_INLINE inline Vec gelu(Vec x, Gelu form) {
  if (form == Gelu::none) return x;
  return x * (form == Gelu::exact ? normal_distribution(x) : logistic_distribution(x));
}

FUSED_INLINE inline Vec gelu_slope(Vec x, Gelu form) {
  if (form == Gelu::exact) return normal_distribution(x) + x * normal_density(x);
  const Vec share = logistic_distribution(x);
  return share + x * share * (1 - share) * (logistic_a + 3 * logistic_b * x * x);
}

}  // namespace fused

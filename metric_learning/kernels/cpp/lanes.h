// Work across the lanes of vectors. The compiler turns these lists of lanes into shuffles.
#pragma once

#include <utility>

#include "simd.h"

namespace fused {

using EachLane = std::make_index_sequence<lanes>;

template <int distance, size_t... lane>
FUSED_INLINE inline Vec swapped(Vec x, std::index_sequence<lane...>) {
  return Vec{x[lane ^ distance]...};
}

template <int distance = lanes / 2, class Combine>
FUSED_INLINE inline float fold(Vec x, const Combine& combine) {
  x = combine(x, swapped<distance>(x, EachLane()));
  if constexpr (distance > 1) return fold<distance / 2>(x, combine);
  return x[0];
}

FUSED_INLINE inline float lane_max(Vec x) {
  return fold(x, [](Vec a, Vec b) FUSED_INLINE { return larger(a, b); });
}

FUSED_INLINE inline float lane_sum(Vec x) {
  return fold(x, [](Vec a, Vec b) FUSED_INLINE { return a + b; });
}

template <int first, size_t... lane>
FUSED_INLINE inline Vec interleaved(Vec a, Vec b, std::index_sequence<lane...>) {
  return Vec{(lane % 2 ? b[first + lane / 2] : a[first + lane / 2])...};
}

FUSED_INLINE inline void transpose(Vec (&square)[lanes]) {
#pragma GCC unroll 4
  for (int round = 0; 1 << round < lanes; ++round) {
    Vec mixed[lanes];
#pragma GCC unroll 8
    for (int i = 0; i < lanes / 2; ++i) {
      mixed[2 * i] = interleaved<0>(square[i], square[i + lanes / 2], EachLane());
      mixed[2 * i + 1] = interleaved<lanes / 2>(square[i], square[i + lanes / 2], EachLane());
    }
#pragma GCC unroll 16
    for (int i = 0; i < lanes; ++i) square[i] = mixed[i];
  }
}

}  // namespace fused

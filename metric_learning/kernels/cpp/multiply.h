// The float32 matrix product, on one thread, for blocks that lie in its cache.
#pragma once

#include "simd.h"

namespace fused {

// A block of `strip` x `panel` sums fills the vector registers.
constexpr int strip = 6;
constexpr int panel = lanes == 16 ? 4 * lanes : 2 * lanes;

// The depth at which a panel still fits in the first-level cache.
constexpr Index panel_depth = lanes == 16 ? 128 : 256;

// A row length that keeps the rows of a matrix out of each other's cache sets.
constexpr Index padded(Index width) { return round_up(width, 32) + 16; }

struct Left {
  const float* data;
  Index row_step, depth_step;
};

// Memory to be fetched into the cache, bit by bit, while a product is computed.
struct Upcoming {
  const void* data = nullptr;
  Index bytes = 0;
};

// out[rows][panel] = left[rows][depth] x right[depth][panel], plus `out` itself if `accumulate`.
void multiply(Left left, const float* right, Index rows, Index depth, float* out, Index out_step,
              bool accumulate, Upcoming upcoming = {});

}  // namespace fused

#include "multiply.h"

#include <algorithm>

namespace fused {
namespace {

constexpr int vectors = panel / lanes;

template <int rows>
FUSED_INLINE inline void multiply_strip(Left left, const float* right, Index depth, float* out,
                                        Index out_step, bool accumulate, const char*& fetch,
                                        Index fetch_step) {
  Vec sums[rows][vectors];
#pragma GCC unroll 32
  for (int i = 0; i < rows * vectors; ++i) {
    sums[i / vectors][i % vectors] = Vec{};
    if (i % vectors * lanes % 16 == 0) {
      __builtin_prefetch(out + i / vectors * out_step + i % vectors * lanes, 1);
    }
  }
  const float* column = left.data;
#pragma GCC unroll 2
  for (const float* end = right + depth * panel; right != end; right += panel) {
    __builtin_prefetch(fetch, 0, 2);
    fetch += fetch_step;
    Vec factors[vectors];
#pragma GCC unroll 4
    for (int v = 0; v < vectors; ++v) factors[v] = load(right + v * lanes);
#pragma GCC unroll 8
    for (int row = 0; row < rows; ++row) {
      const Vec value = splat(column[row * left.row_step]);
#pragma GCC unroll 4
      for (int v = 0; v < vectors; ++v) sums[row][v] = multiply_add(value, factors[v], sums[row][v]);
    }
    column += left.depth_step;
  }
#pragma GCC unroll 32
  for (int i = 0; i < rows * vectors; ++i) {
    float* to = out + i / vectors * out_step + i % vectors * lanes;
    const Vec sum = sums[i / vectors][i % vectors];
    store(to, accumulate ? sum + load(to) : sum);
  }
}

}  // namespace

void multiply(Left left, const float* right, Index rows, Index depth, float* out, Index out_step,
              bool accumulate, Upcoming upcoming) {
  const char* fetch = static_cast<const char*>(upcoming.data ? upcoming.data : right);
  const Index steps = std::max<Index>(1, divide_up(rows, strip) * depth);
  const Index fetch_step = std::min<Index>(64, divide_up(upcoming.bytes, steps));
  for (; rows >= strip; rows -= strip) {
    multiply_strip<strip>(left, right, depth, out, out_step, accumulate, fetch, fetch_step);
    left.data += strip * left.row_step;
    out += strip * out_step;
  }
  switch (rows) {
    case 1: return multiply_strip<1>(left, right, depth, out, out_step, accumulate, fetch, fetch_step);
    case 2: return multiply_strip<2>(left, right, depth, out, out_step, accumulate, fetch, fetch_step);
    case 3: return multiply_strip<3>(left, right, depth, out, out_step, accumulate, fetch, fetch_step);
    case 4: return multiply_strip<4>(left, right, depth, out, out_step, accumulate, fetch, fetch_step);
    case 5: return multiply_strip<5>(left, right, depth, out, out_step, accumulate, fetch, fetch_step);
  }
}

}  // namespace fused

#include "multiply.h"

#include <algorithm>

namespace fused {
namespace {

constexpr int vectors = panel / lanes;

// Walks through upcoming memory, at most a cache line for each step of a product.
struct Fetcher {
  Fetcher(Upcoming upcoming, Index steps, const void* idle)
      : at(static_cast<const char*>(upcoming.data ? upcoming.data : idle)),
        step(std::min<Index>(64, divide_up(upcoming.bytes, steps))) {}

  FUSED_INLINE void advance() {
    __builtin_prefetch(at, 0, 2);
    at += step;
  }

  const char* at;
  Index step;
};

struct Product {
  Left left;
  const float* right;
  Index depth;
  float* out;
  Index out_step;
  bool accumulate;
  Fetcher first, second;

  template <int rows>
  FUSED_INLINE void next_strip() {
    Vec sums[rows][vectors];
#pragma GCC unroll 32
    for (int i = 0; i < rows * vectors; ++i) {
      sums[i / vectors][i % vectors] = Vec{};
      if (i % vectors * lanes % 16 == 0) __builtin_prefetch(place(i), 1);
    }
    const float* column = left.data;
#pragma GCC unroll 2
    for (const float *line = right, *end = right + depth * panel; line != end; line += panel) {
      first.advance();
      second.advance();
      Vec factors[vectors];
#pragma GCC unroll 4
      for (int v = 0; v < vectors; ++v) factors[v] = load(line + v * lanes);
#pragma GCC unroll 8
      for (int row = 0; row < rows; ++row) {
        const Vec value = splat(column[row * left.row_step]);
#pragma GCC unroll 4
        for (int v = 0; v < vectors; ++v) {
          sums[row][v] = multiply_add(value, factors[v], sums[row][v]);
        }
      }
      column += left.depth_step;
    }
#pragma GCC unroll 32
    for (int i = 0; i < rows * vectors; ++i) {
      const Vec sum = sums[i / vectors][i % vectors];
      store(place(i), accumulate ? sum + load(place(i)) : sum);
    }
    left.data += rows * left.row_step;
    out += rows * out_step;
  }

  FUSED_INLINE float* place(int i) const {
    return out + i / vectors * out_step + i % vectors * lanes;
  }
};

}  // namespace

void multiply(Left left, const float* right, Index rows, Index depth, float* out, Index out_step,
              bool accumulate, Upcoming first, Upcoming second) {
  const Index steps = std::max<Index>(1, divide_up(rows, strip) * depth);
  Product product{
      left, right, depth, out, out_step, accumulate, {first, steps, right}, {second, steps, right}};
  // Strips of one or two rows leave the multipliers waiting, so the last two share what is left.
  for (; rows >= strip && rows != strip + 1 && rows != strip + 2; rows -= strip) {
    product.next_strip<strip>();
  }
  for (; rows >= 4 && rows != 5; rows -= 4) product.next_strip<4>();
  if (rows == 5) product.next_strip<5>();
  if (rows == 3) product.next_strip<3>();
  if (rows == 2) product.next_strip<2>();
  if (rows == 1) product.next_strip<1>();
}

}  // namespace fused

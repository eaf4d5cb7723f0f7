// The product of a block of tokens and a packed matrix, on one thread, in any Number. A tile's sums
// stay in registers for the whole depth, and are finished (bias, GELU, residual) as they leave.
#pragma once

#include "convolution.h"
#include "factors.h"

namespace fused {

// Where the sums go: row r and column c to `start + r * step + c` of the result.
struct Target {
  Result result;
  Index start, step;
};

// Columns [first, last) of the product. In a float type the last panel may be a half. Each panel is
// fetched during the one before it, and `next`, the following product's first, during the last.
void multiply(const Rows& left, const Matrix& right, Index first, Index last, const Target&,
              const float* next = nullptr);

}  // namespace fused

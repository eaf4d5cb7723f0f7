// The product of a block of tokens and a packed matrix, on one thread, in any Number. A tile's sums
// stay in registers for the whole depth, and are finished (bias, GELU, residual) as they leave.
#pragma once

#include "exponential.h"
#include "factors.h"

namespace fused {

// array = gelu(product + bias) + addend, each part optional.
struct Finish {
  Array array;
  const float* bias = nullptr;
  Array addend = {};
  Gelu gelu = Gelu::none;
  Array slope = {};  // is given GELU's, for the backward pass
};

// Row r and column c go to `start + r * step + c` of the arrays. Or, in place of `array`, they go
// to column `start + c` of `factor`, the next product's left one, unless that is int8.
struct Target {
  Finish finish;
  Index start, step;
  const Rows* factor = nullptr;
};

// Columns [first, last) of the product. The last panel may be a half if there is nothing to finish.
// Each panel is fetched during the one before it, and `next`, the following product's, in the last.
void multiply(const Rows& left, const Matrix& right, Index first, Index last, const Target&,
              const float* next = nullptr);

}  // namespace fused

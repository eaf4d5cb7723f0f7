// Linear layers on blocks of tokens, from which the transformer's operators are put together.
#pragma once

#include "token_product.h"
#include "weights.h"

namespace fused {

// Inputs [first, first + depth) of a layer's weights, packed; `transposed`, outputs take their place.
struct PackedWeights : Matrix {
  PackedWeights(const Weights&, Number type, Index first, Index depth, bool transposed = false);

 private:
  std::shared_ptr<Buffer> owner_;
};

// Deep layers are taken in pieces of this depth, so that a block of tokens stays in the cache.
constexpr Index piece_depth = 384;

// The weights in pieces of `depth`; the last may be shorter.
std::vector<PackedWeights> pack_in_pieces(const Weights&, Number type, Index depth,
                                          bool transposed = false);

// A layer's bias, times its scale if it has one.
std::vector<float> scaled_bias(const Tensor& bias, const Tensor& scale);

// The tokens in a block: the threads get as many blocks each, if there are enough tokens.
inline Index block_height(Index tokens, int threads = thread_count()) {
  const Index blocks = round_up(divide_up(tokens, 24 * strip), threads);
  return std::max<Index>(divide_up(tokens, blocks), std::min<Index>(tokens, 2 * strip));
}

// y = x weights', or x weights if `transposed`. Both widths are multiples of 64.
void multiply_tokens(Number type, Index tokens, Array x, const Weights&, const Finish& y,
                     bool transposed = false);

// sums[outputs][inputs] = dy' x, the gradient of a layer's weights (not in int8).
void sum_over_tokens(Number type, Index tokens, Array dy, Index outputs, Array x, Index inputs,
                     float* sums);

}  // namespace fused

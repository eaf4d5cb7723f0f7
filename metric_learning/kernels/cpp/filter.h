// Stored weights, [outputs, inputs, taps], seen as the right-hand matrix of a product.
#pragma once

#include "convolution.h"

namespace fused {

class Filter {
 public:
  // The product reads `depth` channels and writes `columns`. Transposed, it reads the outputs.
  Filter(const Convolution& conv, float* data, const float* scale, bool transposed)
      : depth(transposed ? conv.outputs : conv.inputs),
        columns(transposed ? conv.inputs : conv.outputs),
        transposed(transposed),
        data_(data),
        scale_(scale),
        depth_step_(conv.size * conv.size * (transposed ? conv.inputs : 1)),
        column_step_(conv.size * conv.size * (transposed ? 1 : conv.inputs)) {}

  // A vector of columns.
  FUSED_INLINE Vec load(Index channel, Index column, int tap) const {
    const float* from = data_ + channel * depth_step_ + column * column_step_ + tap;
    const Vec value =
        column_step_ == 1 ? fused::load(from) : gather(from, std::make_index_sequence<lanes>());
    if (!scale_) return value;
    return value * (transposed ? splat(scale_[channel]) : fused::load(scale_ + column));
  }

  FUSED_INLINE void store(Index channel, Index column, int tap, Vec value) const {
    float* to = data_ + channel * depth_step_ + column * column_step_ + tap;
#pragma GCC unroll 16
    for (int lane = 0; lane < lanes; ++lane) to[lane * column_step_] = value[lane];
  }

  const Index depth, columns;
  const bool transposed;

 private:
  template <size_t... lane>
  FUSED_INLINE Vec gather(const float* from, std::index_sequence<lane...>) const {
    return Vec{from[lane * column_step_]...};
  }

  float* data_;
  const float* scale_;
  Index depth_step_, column_step_;
};

}  // namespace fused

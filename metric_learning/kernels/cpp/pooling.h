// Max pooling of relu(batch_norm(z)), halving each side and rounding up.
#pragma once

#include "normalization.h"

namespace fused {

// What the backward pass needs of each window: the tap that won, and z there.
struct Winners {
  uint8_t* taps = nullptr;
  Array z = {};
};

struct Pooling {
  Pooling(const Shape& z, int size)
      : batch(z[0]),
        height(z[1]),
        width(z[2]),
        channels(z[3]),
        rows(divide_up(height, 2)),
        columns(divide_up(width, 2)),
        size(size),
        padding((size - 1) / 2) {}

  Shape out_shape() const { return {batch, rows, columns, channels}; }

  void forward(const Normalization& norm, Array z, Array y, Winners winners = {}) const;
  // The sums that NormalizationGradient takes.
  Sums gradient_sums(const Normalization& norm, Winners winners, Array dy) const;
  // z is left out when the statistics did not depend on it.
  void backward(const Normalization& norm, const NormalizationGradient& gradient, Winners winners,
                Array z, Array dy, Array dz) const;

  Index batch, height, width, channels, rows, columns;
  int size, padding;
};

}  // namespace fused

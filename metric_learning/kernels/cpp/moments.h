// What layer norm needs of a token.
#pragma once

#include <cmath>

#include "lanes.h"

namespace fused {

struct Moments {
  float mean, inverse_deviation;

  static Moments of(const float* row, Index width, float epsilon) {
    Vec sum{}, squares{};
    for (Index i = 0; i < width; i += lanes) sum += load(row + i);
    const float mean = lane_sum(sum) / width;
    for (Index i = 0; i < width; i += lanes) {
      squares += (load(row + i) - mean) * (load(row + i) - mean);
    }
    return {mean, 1 / std::sqrt(lane_sum(squares) / width + epsilon)};
  }

  FUSED_INLINE Vec standardized(const float* x) const {
    return (load(x) - mean) * inverse_deviation;
  }
};

}  // namespace fused

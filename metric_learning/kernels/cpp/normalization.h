// The arithmetic of batch norm, for the operators that include one. Their inputs are named scale,
// bias, running_mean and running_var, and their attributes epsilon, momentum and training.
#pragma once

#include "channels.h"
#include "operator.h"

namespace fused {

// y = z * factor + shift, for each channel.
struct Normalization {
  Normalization(const Call& call, const float* means, const float* variances);

  // By the running statistics.
  static Normalization running(const Call& call);
  // By the statistics of z when training, which then move the running ones. Those used are written
  // to the output `statistics`, [2, channels].
  static Normalization measure(const Call& call, const Tensor& z);
  // As `measure` gave it in the forward pass.
  static Normalization saved(const Call& call);

  Index channels;
  PerChannel mean, inverse_deviation, factor, shift;
};

// With g the gradient of y: dz = g * factor + (z - mean) * slope + offset, for each channel.
struct NormalizationGradient {
  // From the sums of g and of g * (z - mean) over `rows`. Writes scale@GRAD and bias@GRAD.
  NormalizationGradient(const Call& call, const Normalization& norm, const Sums& sums, Index rows);

  PerChannel slope, offset;
};

}  // namespace fused

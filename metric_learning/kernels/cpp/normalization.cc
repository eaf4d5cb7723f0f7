#include "normalization.h"

#include <cmath>

namespace fused {

Normalization::Normalization(const Call& call, const float* means, const float* variances)
    : channels(call["scale"].size()),
      mean(channels),
      inverse_deviation(channels),
      factor(channels),
      shift(channels) {
  const float *scale = call["scale"].floats(), *bias = call["bias"].floats();
  const float epsilon = call.real("epsilon");
  for (Index c = 0; c < channels; ++c) {
    mean[c] = means[c];
    inverse_deviation[c] = 1 / std::sqrt(variances[c] + epsilon);
    factor[c] = scale[c] * inverse_deviation[c];
    shift[c] = bias[c] - mean[c] * factor[c];
  }
}

Normalization Normalization::running(const Call& call) {
  return {call, call["running_mean"].floats(), call["running_var"].floats()};
}

Normalization Normalization::saved(const Call& call) {
  const float* statistics = call["statistics"].floats();
  return {call, statistics, statistics + call["scale"].size()};
}

Normalization Normalization::measure(const Call& call, const Tensor& z) {
  const Index channels = z.shape.back(), rows = z.size() / channels;
  float *means = call["statistics"].floats(), *variances = means + channels;
  float *running_mean = call["running_mean"].floats(), *running_var = call["running_var"].floats();
  if (!call.flag("training")) {
    std::copy_n(running_mean, channels, means);
    std::copy_n(running_var, channels, variances);
    return saved(call);
  }
  // Sums are taken about a rough mean, or a large mean would swamp the variance.
  const Array values = z.array();
  constexpr int samples = 16;
  PerChannel rough(channels);
  for_vectors(channels, [&](Index c, int count) {
    Vec sum{};
    for (int i = 0; i < samples; ++i) {
      sum += values.load((2 * i + 1) * rows / (2 * samples + 1) * channels + c, count);
    }
    store(&rough[c], sum / samples);
  });
  const float* centre = rough.data();
  const Sums sums = sum_over_rows(rows, channels, [=](Index at, Index c, int count) FUSED_INLINE {
    const Vec distance = values.load(at, count) - load(centre + c);
    return Terms{distance, distance * distance};
  });
  // Nothing else in a train program reads the running statistics, so they are moved in place.
  const float momentum = call.real("momentum");
  for (Index c = 0; c < channels; ++c) {
    const double distance = sums.first[c] / rows;
    means[c] = centre[c] + distance;
    variances[c] = std::max(sums.second[c] / rows - distance * distance, 0.0);
    running_mean[c] = momentum * running_mean[c] + (1 - momentum) * means[c];
    running_var[c] = momentum * running_var[c] + (1 - momentum) * variances[c];
  }
  return saved(call);
}

NormalizationGradient::NormalizationGradient(const Call& call, const Normalization& norm,
                                             const Sums& sums, Index rows)
    : slope(norm.channels), offset(norm.channels) {
  float *scale_gradient = call["scale@GRAD"].floats(), *bias_gradient = call["bias@GRAD"].floats();
  const bool training = call.flag("training");
  for (Index c = 0; c < norm.channels; ++c) {
    bias_gradient[c] = sums.first[c];
    scale_gradient[c] = sums.second[c] * norm.inverse_deviation[c];
    if (!training) continue;
    slope[c] = -norm.factor[c] * norm.inverse_deviation[c] * scale_gradient[c] / rows;
    offset[c] = -norm.factor[c] * bias_gradient[c] / rows;
  }
}

}  // namespace fused

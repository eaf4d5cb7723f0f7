// One step of Adam, in one pass over a parameter. `decay` is AdamW's decoupled weight decay.
#include <cmath>

#include "weights.h"

namespace fused {
namespace {

void update(const Call& call) {
  const float beta1 = call.real("beta1"), beta2 = call.real("beta2");
  float &power1 = *call["beta1_power"].floats(), &power2 = *call["beta2_power"].floats();
  const float rate = *call["rate"].floats(), correction = std::sqrt(1 - power2);
  const float step = rate * correction / (1 - power1), epsilon = call.real("epsilon") * correction;
  const float shrink = rate * call.real("decay");
  float *weights = call["weights"].floats(), *means = call["moment1"].floats();
  float* squares = call["moment2"].floats();
  const float* gradient = call["gradient"].floats();
  parallel_ranges(call["weights"].size(), rows_per_task(1), [=](Index first, Index last) {
#pragma omp simd
    for (Index i = first; i < last; ++i) {
      const float g = gradient[i];
      const float mean = means[i] = beta1 * means[i] + (1 - beta1) * g;
      const float square = squares[i] = beta2 * squares[i] + (1 - beta2) * g * g;
      weights[i] = weights[i] - shrink * weights[i] - step * mean / (std::sqrt(square) + epsilon);
    }
  });
  power1 *= beta1;
  power2 *= beta2;
  forget_packed_weights(call["weights"]);
}

const Operator adam("adam", {{"weights", "gradient", "rate", "moment1", "moment2", "beta1_power",
                              "beta2_power"},
                             {},
                             nullptr,
                             update,
                             {"weights", "moment1", "moment2", "beta1_power", "beta2_power"}});

}  // namespace
}  // namespace fused

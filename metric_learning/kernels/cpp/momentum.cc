// One step of gradient descent with momentum and L2 `decay`, in one pass over a parameter.
#include "weights.h"

namespace fused {
namespace {

void update(const Call& call) {
  const float rate = *call["rate"].floats();
  const float momentum = call.real("momentum"), decay = call.real("decay");
  float *weights = call["weights"].floats(), *velocity = call["velocity"].floats();
  const float* gradient = call["gradient"].floats();
  parallel_ranges(call["weights"].size(), rows_per_task(1), [=](Index first, Index last) {
#pragma omp simd
    for (Index i = first; i < last; ++i) {
      velocity[i] = momentum * velocity[i] + (gradient[i] + decay * weights[i]);
      weights[i] -= rate * velocity[i];
    }
  });
  forget_packed_weights(call["weights"]);
}

const Operator momentum(
    "momentum",
    {{"weights", "gradient", "rate", "velocity"}, {}, nullptr, update, {"weights", "velocity"}});

}  // namespace
}  // namespace fused

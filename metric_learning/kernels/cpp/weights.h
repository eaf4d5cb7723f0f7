// A layer's weights, and their copies in the layouts that the products want.
#pragma once

#include <functional>

#include "memory.h"
#include "operator.h"

namespace fused {

struct Weights {
  const Tensor& tensor;          // float32, [outputs, inputs, ...]
  bool constant = false;         // packed copies may be kept until the weights are said to change
  const float* scale = nullptr;  // a factor for each output, folded in while packing
};

// `bytes` bytes as written by `pack`, now or for constant weights in an earlier call. `layout`
// tells the packed copies of one tensor apart.
std::shared_ptr<Buffer> packed_weights(const Weights& weights, const std::string& layout,
                                       size_t bytes, const std::function<void(Buffer&)>& pack);

void forget_packed_weights(const Tensor& tensor);

}  // namespace fused

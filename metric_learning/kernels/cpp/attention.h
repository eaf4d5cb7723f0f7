// y = softmax(q k' / 8) v for each head of 64 channels.
#pragma once

#include "operator.h"

namespace fused::attention {

constexpr Index head = 64;
constexpr float score_scale = 0.125f;

// Heads are numbered through the batch.
inline Index head_count(const Tensor& q) { return q.shape[0] * (q.shape[2] / head); }

// Where a head's [tokens][head] part of a tensor starts.
inline Index head_start(const Tensor& tensor, Index number) {
  const Index width = tensor.shape[2], heads = width / head;
  return number / heads * tensor.shape[1] * width + number % heads * head;
}

void backward(const Call& call);

}  // namespace fused::attention

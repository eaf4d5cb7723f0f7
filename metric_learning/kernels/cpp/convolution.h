// The three products of a convolution over channels-last maps, each by the fastest method for its
// shape. A linear layer is a convolution of size 1.
#pragma once

#include "exponential.h"
#include "weights.h"

namespace fused {

struct Convolution {
  Index batch, height, width, inputs, outputs;
  int size = 1, stride = 1, padding = 0;
  Number precision = Number::float32;  // the products may be taken in it

  Index out_height() const { return (height + 2 * padding - size) / stride + 1; }
  Index out_width() const { return (width + 2 * padding - size) / stride + 1; }
  Index out_pixels() const { return batch * out_height() * out_width(); }
  Shape out_shape() const { return {batch, out_height(), out_width(), outputs}; }

  // From the inputs x and weight, and the attributes stride, padding and precision.
  static Convolution of(const Call& call);
};

// Where a product goes: array = relu(product + bias + addend), each part optional.
struct Result {
  Array array;
  const float* bias = nullptr;
  Array addend = {};
  bool relu = false;
  Gelu gelu = Gelu::none;  // for a linear layer, with no addend or ReLU

  FUSED_INLINE void write(Index at, Index channel, Vec value) const {
    if (bias) value += load(bias + channel);
    value = fused::gelu(value, gelu);
    if (addend) value += addend.load(at);
    array.store(at, relu ? fused::relu(value) : value);
  }
};

void convolve(const Convolution&, Array x, const Weights&, const Result& y);
// `dx` takes an addend, but no bias or ReLU.
void input_gradient(const Convolution&, Array dy, const Weights&, const Result& dx);
void weight_gradient(const Convolution&, Array x, Array dy, float* dw);

struct Method {
  decltype(fused::convolve)* convolve;
  decltype(fused::input_gradient)* input_gradient;
  decltype(fused::weight_gradient)* weight_gradient;
};

extern const Method winograd;  // 3 x 3 with stride 1, on whole panels of channels; float32
extern const Method direct;    // any size, onto whole panels of channels; float32
extern const Method onednn;    // anything; float32 or bfloat16

}  // namespace fused

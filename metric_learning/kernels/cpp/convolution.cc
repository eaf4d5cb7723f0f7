// Chooses the method for a convolution. The choice rests on the layer's shape and the CPU, never on
// a timing or the batch size, so that results repeat to the bit.
#include "convolution.h"

#include <stdexcept>

#include "cpu.h"
#include "multiply.h"

namespace fused {
namespace {

// `written` is the number of channels that the product's vectors run along.
const Method& method_for(const Convolution& conv, Index written) {
  if (written % panel) return onednn;
  const bool has_tiles = conv.size == 3 && conv.stride == 1 && conv.padding == 1 &&
                         conv.height * conv.width > 4 && conv.inputs % panel == 0 &&
                         conv.outputs % panel == 0;
  // Winograd saves a factor of four, and bfloat16 only two, unless the CPU has matrix units.
  const bool reads_colours = conv.inputs < 16;
  const bool bf16 = conv.precision == Number::bfloat16 && has_bf16();
  if (bf16 && !reads_colours && (!has_tiles || has_amx())) return onednn;
  return has_tiles ? winograd : direct;
}

}  // namespace

Convolution Convolution::of(const Call& call) {
  const Shape &x = call["x"].shape, &weight = call["weight"].shape;
  if (x.size() != 4 || weight.size() != 4 || x[3] != weight[1]) {
    throw std::invalid_argument("a convolution needs a channels-last map that fits its weights");
  }
  return {x[0],
          x[1],
          x[2],
          x[3],
          weight[0],
          int(weight[2]),
          call.integer("stride"),
          call.integer("padding"),
          call.precision()};
}

void convolve(const Convolution& conv, Array x, const Weights& weights, const Result& y) {
  method_for(conv, conv.outputs).convolve(conv, x, weights, y);
}

void input_gradient(const Convolution& conv, Array dy, const Weights& weights, const Result& dx) {
  method_for(conv, conv.inputs).input_gradient(conv, dy, weights, dx);
}

void weight_gradient(const Convolution& conv, Array x, Array dy, float* dw) {
  method_for(conv, conv.outputs).weight_gradient(conv, x, dy, dw);
}

}  // namespace fused

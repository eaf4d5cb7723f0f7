// The two linear layers of a transformer, on tokens [batch, tokens, width]:
//   linear:      y = x weight' + bias, or GELU of that. `fork` is as in conv.cc.
//   add_branch:  y = residual + scale * (x weight' + bias), in float32 at either precision. The
//                scale may be absent.
// `products` is the Number for token_product.h, or -1 to take them as convolutions.
#include <stdexcept>

#include "channels.h"
#include "convolution.h"
#include "gelu_table.h"
#include "token_layer.h"

namespace fused {
namespace {

Shape output_shape(const Call& call) {
  const Shape &x = call["x"].shape, &weight = call["weight"].shape;
  if (x.size() != 3 || weight.size() != 2 || x[2] != weight[1]) {
    throw std::invalid_argument("a linear layer needs tokens that fit its weights");
  }
  return {x[0], x[1], weight[0]};
}

// All the tokens as one line of pixels.
Convolution product(const Call& call) {
  const Shape& x = call["x"].shape;
  return {1, 1, x[0] * x[1], x[2], call["weight"].shape[0], 1, 1, 0, call.precision()};
}

void apply(const Call& call, const Weights& weights, const Finish& y) {
  const Convolution conv = product(call);
  const Array x = call["x"].array();
  const int type = call.integer("products");
  if (type >= 0) return multiply_tokens(Number(type), conv.width, x, weights, y);
  if (!y.slope) return convolve(conv, x, weights, {y.array, y.bias, y.addend, false, y.gelu});
  convolve(conv, x, weights, {y.array, y.bias});
  const GeluTable& gelu = GeluTable::of(y.gelu);
  for_each_vector(conv.width, conv.outputs, [y, &gelu](Index at, Index, int count) FUSED_INLINE {
    const Vec z = y.array.load(at, count);
    y.slope.store(at, gelu.slope(z), count);
    y.array.store(at, gelu.value(z), count);
  });
}

void write_input_gradient(const Call& call, Array dy, const Weights& weights, Array addend = {}) {
  if (!call.flag("x_gradient")) return;
  const Convolution conv = product(call);
  const Array dx = call["x@GRAD"].array();
  const int type = call.integer("products");
  if (type < 0) return input_gradient(conv, dy, weights, {dx, nullptr, addend});
  multiply_tokens(Number(type), conv.width, dy, weights, {dx, nullptr, addend}, true);
}

void write_weight_gradient(const Call& call, Array dy) {
  Convolution conv = product(call);
  const Tensor& x = call["x"];
  float* sums = call["weight@GRAD"].floats();
  if (const Number type = Number(call.integer("products")); type == Number::bfloat16) {
    return sum_over_tokens(type, conv.width, dy, conv.outputs, x.array(), conv.inputs, sums);
  }
  // oneDNN shares this sum among its threads by image, so here the images are kept apart.
  if (x.shape[1] > 1) conv.batch = x.shape[0], conv.width = x.shape[1];
  weight_gradient(conv, x.array(), dy, sums);
}

Shape x_gradient_shape(const Call& call) {
  return call.flag("x_gradient") ? call["x"].shape : absent;
}

namespace plain {

bool keeps_slope(const Call& call) { return call.flag("gelu") && call.flag("for_backward"); }

std::vector<Shape> shapes(const Call& call) {
  const Shape y = output_shape(call);
  return {y, call.flag("fork") ? call["x"].shape : absent, keeps_slope(call) ? y : absent};
}

void forward(const Call& call) {
  const Gelu gelu = Gelu(call.integer("gelu"));
  apply(call, {call["weight"], call.flag("constant")},
        {call["y"].array(), call["bias"].floats(), {}, gelu, call["slope"].array()});
}

std::vector<Shape> gradient_shapes(const Call& call) {
  return {x_gradient_shape(call), call["weight"].shape, {call["weight"].shape[0]}};
}

void backward(const Call& call) {
  const Convolution conv = product(call);
  const Array slope = call["slope"].array(), dy = call["y@GRAD"].array();
  const Buffer room(call["slope"].size() * slope.item_bytes());
  const Array dz = slope ? Array{room.data(), slope.type} : dy;
  const auto visit = [=](Index at, Index, int count) FUSED_INLINE {
    Vec value = dy.load(at, count);
    if (slope) dz.store(at, value *= slope.load(at, count), count);
    return Terms{value, Vec{}};
  };
  const Sums sums = sum_over_rows(conv.out_pixels(), conv.outputs, visit);
  std::copy(sums.first.begin(), sums.first.end(), call["bias@GRAD"].floats());
  write_weight_gradient(call, dz);
  write_input_gradient(call, dz, {call["weight"], call.flag("constant")},
                       call["x_again@GRAD"].array());
}

const Operator linear("linear",
                      {{"x", "weight", "bias"},
                       {{"y", "working"}, {"x_again", "x", true}, {"slope", "working"}},
                       shapes,
                       forward},
                      {{"x", "weight", "slope", "y@GRAD", "x_again@GRAD"},
                       {{"x@GRAD", "x"}, {"weight@GRAD", "float32"}, {"bias@GRAD", "float32"}},
                       gradient_shapes,
                       backward});

}  // namespace plain

// The scale is folded into the weights, so the branch's own output is never stored.
namespace branch {

Weights scaled_weights(const Call& call) {
  return {call["weight"], call.flag("constant"), call["scale"].floats()};
}

std::vector<Shape> shapes(const Call& call) { return {output_shape(call)}; }

void forward(const Call& call) {
  const std::vector<float> shift = scaled_bias(call["bias"], call["scale"]);
  apply(call, scaled_weights(call), {call["y"].array(), shift.data(), call["residual"].array()});
}

std::vector<Shape> gradient_shapes(const Call& call) {
  return {x_gradient_shape(call), call["weight"].shape, call["bias"].shape, call["scale"].shape,
          output_shape(call)};
}

void backward(const Call& call) {
  const Convolution conv = product(call);
  const Array given = call["y@GRAD"].array(), w = call["weight"].array();
  // Both products want it in the working type.
  const bool narrows = conv.precision != given.type;
  const Buffer room(narrows * call["y@GRAD"].size() * bytes_of(conv.precision));
  const Array dy = narrows ? Array{room.data(), conv.precision} : given;
  const Array dw = call["weight@GRAD"].array();
  const float *bias = call["bias"].floats(), *scale = call["scale"].floats();
  float *d_bias = call["bias@GRAD"].floats(), *d_scale = call["scale@GRAD"].floats();
  const auto visit = [=](Index at, Index, int count) FUSED_INLINE {
    const Vec value = given.load(at, count);
    if (narrows) dy.store(at, value, count);
    return Terms{value, Vec{}};
  };
  const Sums sums = sum_over_rows(conv.out_pixels(), conv.outputs, visit);
  write_weight_gradient(call, dy);  // of the folded weights, so far
  std::copy(sums.first.begin(), sums.first.end(), d_bias);
  parallel_ranges(scale ? conv.outputs : 0, rows_per_task(conv.inputs), [&](Index first, Index last) {
    for (Index c = first; c < last; ++c) {
      Vec products{};
      for_vectors(conv.inputs, [&](Index i, int count) FUSED_INLINE {
        const Vec folded = dw.load(c * conv.inputs + i, count);
        products += folded * w.load(c * conv.inputs + i, count);
        dw.store(c * conv.inputs + i, folded * scale[c], count);
      });
      d_scale[c] = lane_sum(products) + bias[c] * sums.first[c];
      d_bias[c] = scale[c] * sums.first[c];
    }
  });
  write_input_gradient(call, dy, scaled_weights(call));
}

const Operator add_branch(
    "add_branch",
    {{"x", "weight", "bias", "scale", "residual"}, {{"y", "float32"}}, shapes, forward},
    {{"x", "weight", "bias", "scale", "y@GRAD"},
     {{"x@GRAD", "x"},
      {"weight@GRAD", "float32"},
      {"bias@GRAD", "float32"},
      {"scale@GRAD", "float32"},
      {"residual@GRAD", "y@GRAD", true}},
     gradient_shapes,
     backward});

}  // namespace branch
}  // namespace
}  // namespace fused

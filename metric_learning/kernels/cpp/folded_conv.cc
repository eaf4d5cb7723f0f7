// y = relu(batch_norm(convolution(x, weight)) + residual), by the running statistics. The norm is
// folded into the weights, so this is one product, and its input to the norm is never stored.
// `fork` is as in conv.cc.
#include "convolution.h"
#include "normalization.h"

namespace fused {
namespace {

std::vector<Shape> shapes(const Call& call) {
  return {Convolution::of(call).out_shape(), call.flag("fork") ? call["x"].shape : absent};
}

void forward(const Call& call) {
  const Normalization norm = Normalization::running(call);
  convolve(Convolution::of(call), call["x"].array(),
           {call["weight"], call.flag("constant"), norm.factor.data()},
           {call["y"].array(), norm.shift.data(), call["residual"].array(), call.flag("relu")});
}

std::vector<Shape> gradient_shapes(const Call& call) {
  return {call.flag("x_gradient") ? call["x"].shape : absent, call["weight"].shape,
          call["scale"].shape, call["scale"].shape,
          call.flag("has_residual") ? call["y"].shape : absent};
}

// Turns the folded weights' gradient into the weights'. Returns its dot product with the weights,
// which is also the sum of g * z for that channel.
float unfold(const float* weights, float* gradient, Index size, float factor) {
  const Array w{const_cast<float*>(weights)}, dw{gradient};
  Vec products{};
  for_vectors(size, [&](Index at, int count) FUSED_INLINE {
    const Vec folded = dw.load(at, count);
    products += folded * w.load(at, count);
    dw.store(at, folded * factor, count);
  });
  return lane_sum(products);
}

void backward(const Call& call) {
  const Convolution conv = Convolution::of(call);
  const Normalization norm = Normalization::running(call);
  const Array y = call["y"].array(), dy = call["y@GRAD"].array();
  const bool with_relu = call.flag("relu"), has_residual = call.flag("has_residual");

  // g, the gradient before the ReLU, is also the residual's.
  const Buffer room(with_relu && !has_residual ? call["y"].size() * y.item_bytes() : 0);
  const Array g = has_residual ? call["residual@GRAD"].array()
                  : with_relu  ? Array{room.data(), y.type}
                               : dy;
  Sums sums =
      sum_over_rows(conv.out_pixels(), conv.outputs, [=](Index at, Index, int count) FUSED_INLINE {
        Vec value = dy.load(at, count);
        if (with_relu) value = y.load(at, count) > 0 ? value : Vec{};
        if (g.data != dy.data) g.store(at, value, count);
        return Terms{value, Vec{}};
      });

  const float* weights = call["weight"].floats();
  float* dw = call["weight@GRAD"].floats();
  const Index each = call["weight"].size() / conv.outputs;
  weight_gradient(conv, call["x"].array(), g, dw);
  parallel_ranges(conv.outputs, rows_per_task(each), [&](Index first, Index last) {
    for (Index c = first; c < last; ++c) {
      sums.second[c] = unfold(weights + c * each, dw + c * each, each, norm.factor[c]) -
                       norm.mean[c] * sums.first[c];
    }
  });
  NormalizationGradient(call, norm, sums, conv.out_pixels());
  if (!call.flag("x_gradient")) return;
  input_gradient(conv, g, {call["weight"], call.flag("constant"), norm.factor.data()},
                 {call["x@GRAD"].array(), nullptr, call["x_again@GRAD"].array()});
}

const Operator folded_conv(
    "folded_conv",
    {{"x", "weight", "scale", "bias", "residual", "running_mean", "running_var"},
     {{"y", "working"}, {"x_again", "x", true}},
     shapes,
     forward},
    {{"x", "weight", "scale", "bias", "running_mean", "running_var", "y", "y@GRAD", "x_again@GRAD"},
     {{"x@GRAD", "x"},
      {"weight@GRAD", "float32"},
      {"scale@GRAD", "float32"},
      {"bias@GRAD", "float32"},
      {"residual@GRAD", "y"}},
     gradient_shapes,
     backward});

}  // namespace
}  // namespace fused

// y = max_pool(relu(batch_norm(z))), halving each side and rounding up. The map before the pooling,
// the largest in a network, is never stored: only each window's winner is, and its value of z.
#include "pooling.h"

namespace fused {
namespace {

Pooling pooling(const Call& call) { return {call["z"].shape, call.integer("size")}; }

Winners winners(const Call& call) { return {call["winners"].bytes(), call["picked"].array()}; }

std::vector<Shape> shapes(const Call& call) {
  const Shape y = pooling(call).out_shape();
  return {y, {2, y.back()}, y, y};
}

void forward(const Call& call) {
  const Normalization norm = Normalization::measure(call, call["z"]);
  pooling(call).forward(norm, call["z"].array(), call["y"].array(), winners(call));
}

std::vector<Shape> gradient_shapes(const Call& call) {
  return {call["z"].shape, call["scale"].shape, call["scale"].shape};
}

void backward(const Call& call) {
  const Pooling pool = pooling(call);
  const Normalization norm = Normalization::saved(call);
  const Array dy = call["y@GRAD"].array();
  const NormalizationGradient gradient(call, norm, pool.gradient_sums(norm, winners(call), dy),
                                       pool.batch * pool.height * pool.width);
  pool.backward(norm, gradient, winners(call), call.flag("training") ? call["z"].array() : Array{},
                dy, call["z@GRAD"].array());
}

const Operator batch_norm_pool(
    "batch_norm_pool",
    {{"z", "scale", "bias", "running_mean", "running_var"},
     {{"y", "z"}, {"statistics", "float32"}, {"winners", "uint8"}, {"picked", "z"}},
     shapes,
     forward},
    {{"z", "scale", "bias", "statistics", "winners", "picked", "y@GRAD"},
     {{"z@GRAD", "z"}, {"scale@GRAD", "float32"}, {"bias@GRAD", "float32"}},
     gradient_shapes,
     backward});

}  // namespace
}  // namespace fused

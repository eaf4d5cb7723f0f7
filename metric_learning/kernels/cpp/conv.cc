// z = convolution(x, weight).
//
// With `fork`, x is also handed on as x_again. When the other user of x takes that in its place,
// its gradient comes back here and is added while ours is written, which saves a pass over the map.
#include "convolution.h"

namespace fused {
namespace {

std::vector<Shape> shapes(const Call& call) {
  return {Convolution::of(call).out_shape(), call.flag("fork") ? call["x"].shape : absent};
}

void forward(const Call& call) {
  convolve(Convolution::of(call), call["x"].array(), {call["weight"], call.flag("constant")},
           {call["z"].array()});
}

std::vector<Shape> gradient_shapes(const Call& call) {
  return {call.flag("x_gradient") ? call["x"].shape : absent, call["weight"].shape};
}

void backward(const Call& call) {
  const Convolution conv = Convolution::of(call);
  const Array dz = call["z@GRAD"].array();
  weight_gradient(conv, call["x"].array(), dz, call["weight@GRAD"].floats());
  if (!call.flag("x_gradient")) return;
  input_gradient(conv, dz, {call["weight"], call.flag("constant")},
                 {call["x@GRAD"].array(), nullptr, call["x_again@GRAD"].array()});
}

const Operator conv("conv",
                    {{"x", "weight"}, {{"z", "working"}, {"x_again", "x", true}}, shapes, forward},
                    {{"x", "weight", "z@GRAD", "x_again@GRAD"},
                     {{"x@GRAD", "x"}, {"weight@GRAD", "float32"}},
                     gradient_shapes,
                     backward});

}  // namespace
}  // namespace fused

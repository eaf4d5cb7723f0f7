// y = max_pool(relu(batch_norm(convolution(x, weight)))), with constant weights and no backward
// pass. A few images go through at a time, so the map before the pooling stays in the cache.
#include "convolution.h"
#include "pooling.h"

namespace fused {
namespace {

std::vector<Shape> shapes(const Call& call) {
  return {Pooling(Convolution::of(call).out_shape(), call.integer("size")).out_shape()};
}

void forward(const Call& call) {
  Convolution conv = Convolution::of(call);
  const Normalization norm = Normalization::running(call);
  const Array x = call["x"].array(), y = call["y"].array();
  const Index batch = conv.batch, z_each = conv.out_height() * conv.out_width() * conv.outputs;
  const Index group = std::min(batch, divide_up(thread_count() << 19, z_each));
  const Buffer room(group * z_each * y.item_bytes());
  const Array z{room.data(), y.type};
  for (Index first = 0; first < batch; first += group) {
    conv.batch = std::min(group, batch - first);
    convolve(conv, {x.address(call["x"].size() / batch * first), x.type}, {call["weight"], true},
             {z});
    Pooling(conv.out_shape(), call.integer("size"))
        .forward(norm, z, {y.address(call["y"].size() / batch * first), y.type});
  }
}

const Operator pooled_conv("pooled_conv",
                           {{"x", "weight", "scale", "bias", "running_mean", "running_var"},
                            {{"y", "working"}},
                            shapes,
                            forward});

}  // namespace
}  // namespace fused

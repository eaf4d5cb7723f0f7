// y = relu(batch_norm(z) + residual). The residual and the ReLU are optional.
#include "normalization.h"

namespace fused {
namespace {

std::vector<Shape> shapes(const Call& call) {
  return {call["z"].shape, {2, call["z"].shape.back()}};
}

void forward(const Call& call) {
  const Normalization norm = Normalization::measure(call, call["z"]);
  const Array z = call["z"].array(), residual = call["residual"].array(), y = call["y"].array();
  const float *factor = norm.factor.data(), *shift = norm.shift.data();
  const bool with_relu = call.flag("relu");
  const Index rows = call["z"].size() / norm.channels;
  for_each_vector(rows, norm.channels, [=](Index at, Index c, int count) FUSED_INLINE {
    Vec value = multiply_add(z.load(at, count), load(factor + c), load(shift + c));
    if (residual) value += residual.load(at, count);
    y.store(at, with_relu ? relu(value) : value, count);
  });
}

std::vector<Shape> gradient_shapes(const Call& call) {
  const Shape &z = call["z"].shape, &scale = call["scale"].shape;
  return {z, scale, scale, call.flag("has_residual") ? z : absent};
}

void backward(const Call& call) {
  const Normalization norm = Normalization::saved(call);
  const Array z = call["z"].array(), y = call["y"].array(), dy = call["y@GRAD"].array();
  const Array dz = call["z@GRAD"].array(), dresidual = call["residual@GRAD"].array();
  const float *mean = norm.mean.data(), *factor = norm.factor.data(), *shift = norm.shift.data();
  const bool with_relu = call.flag("relu");
  const Index rows = call["z"].size() / norm.channels;

  // The gradient before the ReLU. Without a residual z gives the sign, and y need not be read.
  auto passed = [=](Vec value, Index at, Index c, int count) FUSED_INLINE {
    const Vec g = dy.load(at, count);
    if (!with_relu) return g;
    const Vec sign =
        dresidual ? y.load(at, count) : multiply_add(value, load(factor + c), load(shift + c));
    return sign > 0 ? g : Vec{};
  };
  const Sums sums =
      sum_over_rows(rows, norm.channels, [=](Index at, Index c, int count) FUSED_INLINE {
        const Vec value = z.load(at, count), g = passed(value, at, c, count);
        if (dresidual) dresidual.store(at, g, count);
        return Terms{g, g * (value - load(mean + c))};
      });
  const NormalizationGradient gradient(call, norm, sums, rows);
  const float *slope = gradient.slope.data(), *offset = gradient.offset.data();
  for_each_vector(rows, norm.channels, [=](Index at, Index c, int count) FUSED_INLINE {
    const Vec value = z.load(at, count);
    const Vec g = dresidual ? dresidual.load(at, count) : passed(value, at, c, count);
    const Vec through_statistics = (value - load(mean + c)) * load(slope + c) + load(offset + c);
    dz.store(at, g * load(factor + c) + through_statistics, count);
  });
}

const Operator batch_norm(
    "batch_norm",
    {{"z", "scale", "bias", "residual", "running_mean", "running_var"},
     {{"y", "z"}, {"statistics", "float32"}},
     shapes,
     forward},
    {{"z", "scale", "bias", "y", "statistics", "y@GRAD"},
     {{"z@GRAD", "z"}, {"scale@GRAD", "float32"}, {"bias@GRAD", "float32"}, {"residual@GRAD", "z"}},
     gradient_shapes,
     backward});

}  // namespace
}  // namespace fused

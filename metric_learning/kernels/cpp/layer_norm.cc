// y = (x - mean) / deviation * scale + bias along the last axis of a float32 x.
// `fork` is as in conv.cc.
#include <stdexcept>

#include "channels.h"
#include "moments.h"
#include "operator.h"

namespace fused {
namespace {

std::vector<Shape> shapes(const Call& call) {
  const Shape& x = call["x"].shape;
  if (x.back() % 16 || x.back() != call["scale"].size()) {
    throw std::invalid_argument("layer norm needs a multiple of 16 channels, as many as scales");
  }
  return {x, call.flag("fork") ? x : absent};
}

void forward(const Call& call) {
  const Index width = call["scale"].size(), rows = call["x"].size() / width;
  const float *x = call["x"].floats(), *scale = call["scale"].floats();
  const float *bias = call["bias"].floats(), epsilon = call.real("epsilon");
  const Array y = call["y"].array();
  parallel_ranges(rows, rows_per_task(width), [=](Index first, Index last) {
    for (Index at = first * width; at < last * width; at += width) {
      const Moments moments = Moments::of(x + at, width, epsilon);
      for (Index i = 0; i < width; i += lanes) {
        y.store(at + i, moments.standardized(x + at + i) * load(scale + i) + load(bias + i));
      }
    }
  });
}

std::vector<Shape> gradient_shapes(const Call& call) {
  return {call["x"].shape, call["scale"].shape, call["scale"].shape};
}

void backward(const Call& call) {
  const Index width = call["scale"].size(), rows = call["x"].size() / width;
  const float *x = call["x"].floats(), *scale = call["scale"].floats();
  const float epsilon = call.real("epsilon");
  const Array dy = call["y@GRAD"].array(), addend = call["x_again@GRAD"].array();
  const Array dx = call["x@GRAD"].array();
  std::vector<Moments> all(rows);
  Moments* const by_row = all.data();
  parallel_ranges(rows, rows_per_task(width), [=](Index first, Index last) {
    for (Index row = first, at = first * width; row < last; ++row, at += width) {
      const Moments moments = by_row[row] = Moments::of(x + at, width, epsilon);
      Vec sum{}, products{};
      for (Index i = 0; i < width; i += lanes) {
        const Vec g = dy.load(at + i) * load(scale + i);
        sum += g;
        products += g * moments.standardized(x + at + i);
      }
      const float mean = lane_sum(sum) / width, slope = lane_sum(products) / width;
      for (Index i = 0; i < width; i += lanes) {
        const Vec g = dy.load(at + i) * load(scale + i);
        const Vec value =
            (g - mean - slope * moments.standardized(x + at + i)) * moments.inverse_deviation;
        dx.store(at + i, addend ? value + addend.load(at + i) : value);
      }
    }
  });
  const Sums sums = sum_over_rows(rows, width, [=](Index at, Index channel, int) FUSED_INLINE {
    const Vec g = dy.load(at);
    return Terms{g * by_row[(at - channel) / width].standardized(x + at), g};
  });
  std::copy(sums.first.begin(), sums.first.end(), call["scale@GRAD"].floats());
  std::copy(sums.second.begin(), sums.second.end(), call["bias@GRAD"].floats());
}

const Operator layer_norm(
    "layer_norm",
    {{"x", "scale", "bias"}, {{"y", "working"}, {"x_again", "x", true}}, shapes, forward},
    {{"x", "scale", "y@GRAD", "x_again@GRAD"},
     {{"x@GRAD", "x"}, {"scale@GRAD", "float32"}, {"bias@GRAD", "float32"}},
     gradient_shapes,
     backward});

}  // namespace
}  // namespace fused

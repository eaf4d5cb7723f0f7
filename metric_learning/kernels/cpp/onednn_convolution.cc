// Convolution by oneDNN: the bfloat16 products, and channel counts that fill no whole panel.
// Both precisions take the same steps; only the type in the descriptions differs.
#include <map>
#include <mutex>

#include "convolution.h"
#include "onednn.h"

namespace fused {
namespace {

using Tag = dnnl::memory::format_tag;
using Dims = dnnl::memory::dims;
constexpr auto algorithm = dnnl::algorithm::convolution_direct;

struct Problem {
  Problem(const Convolution& conv, bool half)
      : half(half),
        x({conv.batch, conv.inputs, conv.height, conv.width}, data_type(half), Tag::nhwc),
        y({conv.batch, conv.outputs, conv.out_height(), conv.out_width()}, data_type(half),
          Tag::nhwc),
        filter{conv.outputs, conv.inputs, conv.size, conv.size},
        strides{conv.stride, conv.stride},
        padding{conv.padding, conv.padding} {}

  Layout stored_weights() const { return {filter, data_type(false), Tag::oihw}; }
  Layout best_weights(bool as_half) const { return {filter, data_type(as_half), Tag::any}; }
  Layout bias() const { return {{filter[0]}, data_type(false), Tag::a}; }

  dnnl::convolution_forward::primitive_desc forward(bool with_bias, bool with_relu,
                                                    bool with_gelu = false) const {
    dnnl::post_ops after;
    if (with_relu) after.append_eltwise(dnnl::algorithm::eltwise_relu, 0, 0);
    if (with_gelu) after.append_eltwise(dnnl::algorithm::eltwise_gelu_erf, 0, 0);
    dnnl::primitive_attr attributes = own_scratch();
    attributes.set_post_ops(after);
    return {engine(),
            dnnl::prop_kind::forward_training,
            algorithm,
            x,
            best_weights(half),
            with_bias ? bias() : Layout(),
            y,
            strides,
            padding,
            padding,
            attributes};
  }

  dnnl::convolution_backward_data::primitive_desc backward_data() const {
    return {engine(), algorithm, x,       best_weights(half),    y,
            strides,  padding,   padding, forward(false, false), own_scratch()};
  }

  dnnl::convolution_backward_weights::primitive_desc backward_weights() const {
    return {engine(), algorithm, x,       best_weights(false),   y,
            strides,  padding,   padding, forward(false, false), own_scratch()};
  }

  bool half;
  Layout x, y;
  Dims filter, strides, padding;
};

using Plan = std::pair<Problem, dnnl::primitive_desc>;

// In bfloat16 if that is asked for and oneDNN has fast code for it; else in float32.
template <class Describe>
Plan make_plan(const Convolution& conv, const Describe& describe) {
  if (conv.bf16) {
    try {
      const Problem problem(conv, true);
      const dnnl::primitive_desc primitive = describe(problem);
      if (std::string_view(primitive.impl_info_str()).substr(0, 3) != "ref") {
        return {problem, primitive};
      }
    } catch (const dnnl::error& error) {
      if (error.status != dnnl_unimplemented) throw;
    }
  }
  const Problem problem(conv, false);
  return {problem, describe(problem)};
}

// oneDNN searches for a blocking at each description, so they are kept: each caller has its own
// map, in which `variant` tells apart what else `describe` depends on.
template <class Describe>
Plan plan(const Convolution& conv, int variant, const Describe& describe) {
  static std::mutex mutex;
  static auto& plans = *new std::map<Shape, Plan>;
  const Shape key{conv.batch,  conv.height,  conv.width, conv.inputs, conv.outputs,  conv.size,
                  conv.stride, conv.padding, conv.bf16,  variant,     thread_count()};
  const std::lock_guard<std::mutex> lock(mutex);
  const auto known = plans.find(key);
  if (known != plans.end()) return known->second;
  return plans.emplace(key, make_plan(conv, describe)).first->second;
}

std::shared_ptr<Buffer> pack(const Problem& problem, const Weights& weights, const Layout& layout) {
  // oneDNN may want another layout at another batch size.
  std::string name = problem.half ? "onednn bf16" : "onednn";
  for (const Dims& part :
       {layout.get_strides(), layout.get_inner_blks(), layout.get_inner_idxs()}) {
    for (Index number : part) name += " " + std::to_string(number);
  }
  return packed_weights(weights, name, layout.get_size(), [&](Buffer& packed) {
    const Index outputs = problem.filter[0], each = weights.tensor.size() / outputs;
    const float* source = weights.tensor.floats();
    const Floats scaled(weights.scale ? outputs * each : 0);
    if (weights.scale) {
      parallel_for(outputs, [&](Index output) {
        const float factor = weights.scale[output];
        std::transform(source + output * each, source + (output + 1) * each,
                       scaled.floats() + output * each, [=](float w) { return w * factor; });
      });
      source = scaled.floats();
    }
    reorder(wrap(problem.stored_weights(), source), wrap(layout, packed.data()));
  });
}

void forward(const Convolution& conv, Array x, const Weights& weights, const Result& y) {
  const bool relu_inside = y.relu && !y.addend;
  const int variant = bool(y.bias) + 2 * relu_inside + 4 * y.gelu;
  const auto [problem, primitive] = plan(conv, variant, [&](const Problem& each) {
    return each.forward(y.bias, relu_inside, y.gelu);
  });
  const auto packed = pack(problem, weights, primitive.weights_desc(0));
  const Operand source(x, problem.x, problem.half), target(y.array, problem.y, problem.half);
  std::unordered_map<int, dnnl::memory> arguments{
      {DNNL_ARG_SRC, source.read()},
      {DNNL_ARG_WEIGHTS, wrap(primitive.weights_desc(0), packed->data())},
      {DNNL_ARG_DST, target.memory()}};
  if (y.bias) arguments[DNNL_ARG_BIAS] = wrap(problem.bias(), y.bias);
  execute(primitive, arguments);
  target.write(y.addend, y.relu && !relu_inside);
}

void backward_data(const Convolution& conv, Array dy, const Weights& weights, const Result& dx) {
  const auto [problem, primitive] =
      plan(conv, 0, [](const Problem& each) { return each.backward_data(); });
  const auto packed = pack(problem, weights, primitive.weights_desc(0));
  const Operand source(dy, problem.y, problem.half), target(dx.array, problem.x, problem.half);
  execute(primitive, {{DNNL_ARG_DIFF_DST, source.read()},
                      {DNNL_ARG_WEIGHTS, wrap(primitive.weights_desc(0), packed->data())},
                      {DNNL_ARG_DIFF_SRC, target.memory()}});
  target.write(dx.addend, false);
}

// The pixels that a strided 1 x 1 convolution reads, side by side.
void copy_strided_pixels(const Convolution& conv, Array x, Array out) {
  const Index rows = conv.out_height(), columns = conv.out_width();
  parallel_for(conv.batch * rows, [&](Index line) {
    const Index start = (line / rows * conv.height + line % rows * conv.stride) * conv.width;
    for (Index i = 0; i < columns; ++i) {
      std::memcpy(out.address((line * columns + i) * conv.inputs),
                  x.address((start + i * conv.stride) * conv.inputs), conv.inputs * x.item_bytes());
    }
  });
}

void backward_weights(const Convolution& conv, Array x, Array dy, float* dw) {
  if (conv.size == 1 && conv.stride > 1) {  // oneDNN 3.6 gets these wrong at some channel counts
    const Buffer room(conv.out_pixels() * conv.inputs * x.item_bytes());
    const Array pixels{room.data(), x.half};
    copy_strided_pixels(conv, x, pixels);
    const Convolution dense{
        conv.batch, conv.out_height(), conv.out_width(), conv.inputs, conv.outputs, 1, 1,
        0,          conv.bf16};
    return backward_weights(dense, pixels, dy, dw);
  }
  const auto [problem, primitive] =
      plan(conv, 0, [](const Problem& each) { return each.backward_weights(); });
  const Operand source(x, problem.x, problem.half), gradient(dy, problem.y, problem.half);
  const Layout layout = primitive.diff_weights_desc(0);
  const Buffer blocked(layout.get_size());
  execute(primitive, {{DNNL_ARG_SRC, source.read()},
                      {DNNL_ARG_DIFF_DST, gradient.read()},
                      {DNNL_ARG_DIFF_WEIGHTS, wrap(layout, blocked.data())}});
  reorder(wrap(layout, blocked.data()), wrap(problem.stored_weights(), dw));
}

}  // namespace

const Method onednn{forward, backward_data, backward_weights};

}  // namespace fused

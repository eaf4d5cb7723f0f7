// Convolution by oneDNN: the bfloat16 products, and channel counts that fill no whole panel.
// Both precisions take the same steps; only the type in the descriptions differs.
#include <optional>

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
    return {engine(), dnnl::prop_kind::forward_training, algorithm, x, best_weights(half),
            with_bias ? bias() : Layout(), y, strides, padding, padding, attributes};
  }

  dnnl::convolution_backward_data::primitive_desc backward_data() const {
    return {engine(), algorithm, x, best_weights(half), y,
            strides, padding, padding, forward(false, false), own_scratch()};
  }

  dnnl::convolution_backward_weights::primitive_desc backward_weights() const {
    return {engine(), algorithm, x, best_weights(false), y,
            strides, padding, padding, forward(false, false), own_scratch()};
  }

  bool half;
  Layout x, y;
  Dims filter, strides, padding;
};

// The problem and its primitive: in bfloat16 if that is asked for and oneDNN has fast code for it.
template <class Describe>
std::pair<Problem, dnnl::primitive_desc> plan(const Convolution& conv, const Describe& describe) {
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

// A map in the type that the primitive works in: the array itself, or room for a converted copy.
class Operand {
 public:
  Operand(Array array, const Layout& layout, bool half)
      : given_(array), used_(array), layout_(layout), size_(layout.get_size() / (half ? 2 : 4)) {
    if (array.half != half) used_ = {copy_.emplace(layout.get_size()).data(), half};
  }

  dnnl::memory memory() const { return wrap(layout_, used_.data); }

  dnnl::memory read() const {
    if (copy_) transfer(given_, {}, false, used_);
    return memory();
  }

  void write(Array addend, bool with_relu) const {
    if (copy_ || addend || with_relu) transfer(used_, addend, with_relu, given_);
  }

 private:
  void transfer(Array from, Array addend, bool with_relu, Array to) const {
    parallel_ranges(size_, rows_per_task(1), [=](Index first, Index last) {
      for_vectors(last - first, [=](Index at, int count) FUSED_INLINE {
        Vec value = from.load(first + at, count);
        if (addend) value += addend.load(first + at, count);
        to.store(first + at, with_relu ? relu(value) : value, count);
      });
    });
  }

  Array given_, used_;
  Layout layout_;
  Index size_;
  std::optional<Buffer> copy_;
};

std::shared_ptr<Buffer> pack(const Problem& problem, const Weights& weights, const Layout& layout) {
  // oneDNN may want another layout at another batch size.
  std::string name = problem.half ? "onednn bf16" : "onednn";
  for (const Dims& part : {layout.get_strides(), layout.get_inner_blks(), layout.get_inner_idxs()}) {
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
  const auto [problem, primitive] =
      plan(conv, [&](const Problem& each) { return each.forward(y.bias, relu_inside, y.gelu); });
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
      plan(conv, [](const Problem& each) { return each.backward_data(); });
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
    const Convolution dense{conv.batch, conv.out_height(), conv.out_width(), conv.inputs,
                            conv.outputs, 1, 1, 0, conv.bf16};
    return backward_weights(dense, pixels, dy, dw);
  }
  const auto [problem, primitive] =
      plan(conv, [](const Problem& each) { return each.backward_weights(); });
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

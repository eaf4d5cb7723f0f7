// Convolution by oneDNN: the bfloat16 products, and channel counts that fill no whole panel.
// Both precisions take the same steps; only the type in the descriptions differs.
#include <map>
#include <mutex>

#include "convolution.h"
#include "onednn.h"

namespace fused {
namespace {

using namespace dnnl;

struct Problem {
  Problem(const Convolution& conv, Number type)
      : type(type),
        filter{conv.outputs, conv.inputs, conv.size, conv.size},
        strides{conv.stride, conv.stride},
        padding{conv.padding, conv.padding},
        x(make_layout({conv.batch, conv.inputs, conv.height, conv.width}, type, Tag::nhwc)),
        y(make_layout({conv.batch, conv.outputs, conv.out_height(), conv.out_width()}, type,
                      Tag::nhwc)),
        stored_weights(make_layout(filter, Number::float32, Tag::nchw)) {}

  Step forward(bool with_bias = false, std::optional<Algorithm> after = {}) const {
    const auto bias = with_bias ? make_layout({filter[0]}, Number::float32, Tag::vector) : nullptr;
    return {make(dnnl_convolution_forward_primitive_desc_create, dnnl_primitive_desc_destroy,
                 engine(), Direction::forward_training, Algorithm::direct, x.get(),
                 best_weights(type).get(), bias.get(), y.get(), strides.data(), nullptr,
                 padding.data(), padding.data(), make_attributes(after).get())};
  }

  Step backward_data() const {
    return {make(dnnl_convolution_backward_data_primitive_desc_create, dnnl_primitive_desc_destroy,
                 engine(), Algorithm::direct, x.get(), best_weights(type).get(), y.get(),
                 strides.data(), nullptr, padding.data(), padding.data(),
                 forward().description.get(), make_attributes().get())};
  }

  Step backward_weights() const {
    return {make(dnnl_convolution_backward_weights_primitive_desc_create,
                 dnnl_primitive_desc_destroy, engine(), Algorithm::direct, x.get(),
                 best_weights(Number::float32).get(), nullptr, y.get(), strides.data(), nullptr,
                 padding.data(), padding.data(), forward().description.get(),
                 make_attributes().get())};
  }

  std::shared_ptr<Layout> best_weights(Number as) const {
    return make_layout(filter, as, Tag::any);
  }

  Number type;
  Shape filter, strides, padding;
  std::shared_ptr<Layout> x, y, stored_weights;
};

using Plan = std::pair<Problem, Step>;

// In bfloat16 if that is asked for and oneDNN has fast code for it; else in float32.
template <class Describe>
Plan make_plan(const Convolution& conv, const Describe& describe) {
  if (conv.precision == Number::bfloat16) {
    try {
      const Problem problem(conv, Number::bfloat16);
      const Step step = describe(problem);
      if (!step.is_reference_code()) return {problem, step};
    } catch (const Unimplemented&) {
    }
  }
  const Problem problem(conv, Number::float32);
  return {problem, describe(problem)};
}

// oneDNN searches for a blocking at each description, so they are kept: each caller has its own
// map, in which `variant` tells apart what else `describe` depends on.
template <class Describe>
Plan plan(const Convolution& conv, int variant, const Describe& describe) {
  static std::mutex mutex;
  static auto& plans = *new std::map<Shape, Plan>;
  const Shape key{conv.batch,  conv.height,  conv.width, conv.inputs,    conv.outputs, conv.size,
                  conv.stride, conv.padding, variant,    thread_count(), Index(conv.precision)};
  const std::lock_guard<std::mutex> lock(mutex);
  const auto known = plans.find(key);
  if (known != plans.end()) return known->second;
  return plans.emplace(key, make_plan(conv, describe)).first->second;
}

std::shared_ptr<Buffer> pack(const Problem& problem, const Weights& weights, const Layout* layout) {
  // oneDNN may want another layout at another batch size.
  const std::string name = "onednn " + std::to_string(int(problem.type)) + name_of(layout);
  return packed_weights(weights, name, dnnl_memory_desc_get_size(layout), [&](Buffer& packed) {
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
    reorder(problem.stored_weights.get(), source, layout, packed.data());
  });
}

void forward(const Convolution& conv, Array x, const Weights& weights, const Result& y) {
  const bool relu_inside = y.relu && !y.addend;
  std::optional<Algorithm> after;
  if (relu_inside) after = Algorithm::relu;
  if (y.gelu == Gelu::exact) after = Algorithm::gelu_erf;
  if (y.gelu == Gelu::tanh) after = Algorithm::gelu_tanh;
  const auto [problem, step] =
      plan(conv, bool(y.bias) + 2 * (after ? int(*after) : 0),
           [&](const Problem& each) { return each.forward(y.bias, after); });
  const auto packed = pack(problem, weights, step.layout(Role::weights));
  const Operand source(x, problem.x.get(), problem.type);
  const Operand target(y.array, problem.y.get(), problem.type);
  step.run({{Role::x, source.read()},
            {Role::weights, packed->data()},
            {Role::bias, y.bias},
            {Role::y, target.data()}});
  target.write(y.addend, y.relu && !relu_inside);
}

void backward_data(const Convolution& conv, Array dy, const Weights& weights, const Result& dx) {
  const auto [problem, step] =
      plan(conv, 0, [](const Problem& each) { return each.backward_data(); });
  const auto packed = pack(problem, weights, step.layout(Role::weights));
  const Operand source(dy, problem.y.get(), problem.type);
  const Operand target(dx.array, problem.x.get(), problem.type);
  step.run({{Role::dy, source.read()}, {Role::weights, packed->data()}, {Role::dx, target.data()}});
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
    const Array pixels{room.data(), x.type};
    copy_strided_pixels(conv, x, pixels);
    const Convolution dense{
        conv.batch, conv.out_height(), conv.out_width(), conv.inputs, conv.outputs, 1, 1,
        0,          conv.precision};
    return backward_weights(dense, pixels, dy, dw);
  }
  const auto [problem, step] =
      plan(conv, 0, [](const Problem& each) { return each.backward_weights(); });
  const Operand source(x, problem.x.get(), problem.type);
  const Operand gradient(dy, problem.y.get(), problem.type);
  const Layout* layout = step.layout(Role::weight_gradient);
  const Buffer blocked(dnnl_memory_desc_get_size(layout));
  step.run({{Role::x, source.read()},
            {Role::dy, gradient.read()},
            {Role::weight_gradient, blocked.data()}});
  reorder(layout, blocked.data(), problem.stored_weights.get(), dw);
}

}  // namespace

const Method onednn{forward, backward_data, backward_weights};

}  // namespace fused

// A transformer's branches where no gradient is wanted. A thread takes a block of tokens through
// every step, so that the normalised tokens and the hidden layer never leave its cache.
//   normed_projections:  y[i] = layer_norm(x) weight[i]' + bias[i], for up to three layers.
//   add_perceptron:      y = x + scale * second(gelu(first(layer_norm(x)))). The scale is optional.
// The attribute `products` is the Number in which they multiply. Widths are multiples of 64.
#include <stdexcept>

#include "moments.h"
#include "token_layer.h"

namespace fused {
namespace {

// The operator's normalised tokens, a block at a time.
struct Blocks {
  explicit Blocks(const Call& call)
      : type(Number(call.integer("products"))),
        width(call["x"].shape[2]),
        tokens(call["x"].size() / width),
        height(block_height(tokens)),
        x(call["x"].floats()),
        scale(call["norm_scale"].floats()),
        bias(call["norm_bias"].floats()),
        epsilon(call.real("epsilon")) {}

  // Calls work(first token, Rows) for each.
  template <class Work>
  void for_each(const Work& work) const {
    const Scratch scratch(rows_at_once * width + Rows::floats(type, height, width));
    parallel_ranges(tokens, height, [&](Index top, Index end) {
      float* normed = scratch.mine();
      const Rows rows(type, end - top, width, normed + rows_at_once * width);
      for (Index token = top; token < end; token += rows_at_once) {
        const Index count = std::min(rows_at_once, end - token);
        normalize(x + token * width, count, normed);
        rows.set({{normed}, 0, width, count}, token - top);
      }
      work(top, rows);
    });
  }

  void normalize(const float* token, Index count, float* __restrict out) const {
    Moments moments[rows_at_once];
    for (Index row = 0; row < count; ++row) {
      moments[row] = Moments::of(token + row * width, width, epsilon);
    }
    for (Index row = 0; row < count; ++row, token += width, out += width) {
      for (Index i = 0; i < width; i += lanes) {
        __builtin_prefetch(token + rows_at_once * width + i, 0, 2);
        store(out + i, moments[row].standardized(token + i) * load(scale + i) + load(bias + i));
      }
    }
  }

  const Number type;
  const Index width, tokens, height;
  const float *x, *scale, *bias, epsilon;
};

Shape after_layer(const Shape& x, const Tensor& weight) {
  if (x.size() != 3 || x[2] != weight.shape[1] || x[2] % 64 || weight.shape[0] % 64) {
    throw std::invalid_argument("a branch needs tokens that fit its weights, in multiples of 64");
  }
  return {x[0], x[1], weight.shape[0]};
}

namespace projections {

const std::string numbers[] = {"0", "1", "2"};

std::vector<Shape> shapes(const Call& call) {
  std::vector<Shape> all;
  for (const std::string& i : numbers) {
    const Tensor& weight = call["weight" + i];
    all.push_back(weight.present() ? after_layer(call["x"].shape, weight) : absent);
  }
  return all;
}

void forward(const Call& call) {
  const Blocks blocks(call);
  std::vector<PackedWeights> layers;
  std::vector<Finish> results;
  for (const std::string& i : numbers) {
    if (!call["weight" + i].present()) break;
    layers.emplace_back(Weights{call["weight" + i], true}, blocks.type, 0, blocks.width);
    results.push_back({call["y" + i].array(), call["bias" + i].floats()});
  }
  blocks.for_each([&](Index top, const Rows& normed) {
    for (size_t i = 0; i < layers.size(); ++i) {
      const Index outputs = layers[i].columns;
      multiply(normed, layers[i], 0, outputs, {results[i], top * outputs, outputs},
               layers[(i + 1) % layers.size()].data);
    }
  });
}

const Operator normed_projections(
    "normed_projections",
    {{"x", "norm_scale", "norm_bias", "weight0", "bias0", "weight1", "bias1", "weight2", "bias2"},
     {{"y0", "working"}, {"y1", "working"}, {"y2", "working"}},
     shapes,
     forward});

}  // namespace projections

namespace perceptron {

std::vector<Shape> shapes(const Call& call) {
  const Shape y = after_layer(after_layer(call["x"].shape, call["weight0"]), call["weight1"]);
  if (y != call["x"].shape) throw std::invalid_argument("a perceptron must keep the width");
  return {y};
}

// The hidden layer is made and used a piece at a time. In int8 each piece has its own scales, so
// one very large activation costs only its own piece any precision.
void forward(const Call& call) {
  const Blocks blocks(call);
  const Index width = blocks.width, height = blocks.height;
  const PackedWeights first({call["weight0"], true}, blocks.type, 0, width);
  const auto second =
      pack_in_pieces({call["weight1"], true, call["scale"].floats()}, blocks.type, piece_depth);
  const std::vector<float> second_bias = scaled_bias(call["bias1"], call["scale"]);
  const Array x = call["x"].array(), y = call["y"].array();
  const float* first_bias = call["bias0"].floats();
  const Gelu gelu = Gelu(call.integer("gelu"));
  constexpr Index step = padded(piece_depth);
  const Scratch scratch(height * step + Rows::floats(blocks.type, height, piece_depth));
  blocks.for_each([&](Index top, const Rows& normed) {
    // int8 must know a row's range before it can pack it.
    const Array values{blocks.type == Number::int8 ? scratch.mine() : nullptr};
    Finish sum{y, second_bias.data(), x};
    for (size_t i = 0; i < second.size(); ++i) {
      const Index left = i * piece_depth, right = std::min(left + piece_depth, first.columns);
      const Rows hidden(blocks.type, normed.count, right - left, scratch.mine() + height * step);
      multiply(normed, first, left, right, {{values, first_bias, {}, gelu}, -left, step, &hidden},
               second[i].data);
      if (values) hidden.set({values, 0, step, normed.count});
      multiply(hidden, second[i], 0, width, {sum, top * width, width},
               first.at(right % first.columns));
      sum = {y, nullptr, y};
    }
  });
}

const Operator add_perceptron(
    "add_perceptron",
    {{"x", "norm_scale", "norm_bias", "weight0", "bias0", "weight1", "bias1", "scale"},
     {{"y", "float32"}},
     shapes,
     forward});

}  // namespace perceptron
}  // namespace
}  // namespace fused

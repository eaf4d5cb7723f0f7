// A transformer's whole block where no gradient is wanted:
//   m = x + scale1 * dense(attention(query, key and value of norm1(x)))
//   y = m + scale2 * second(gelu(first(norm2(m))))
// The scales are optional, and widths are multiples of 64. The layers multiply in the Number
// `products`, and attention in `attention_products`. A thread takes a group of tokens through
// several steps, so that the normalised tokens and the hidden layer never leave its cache.
#include <stdexcept>

#include "attention.h"
#include "moments.h"
#include "token_layer.h"

namespace fused {
namespace {

// With this many images for each thread, the threads take whole ones and never wait for each other.
constexpr Index least_images_a_thread = 4;
constexpr Index hidden_step = padded(piece_depth);

struct Norm {
  Norm(const Call& call, const std::string& name)
      : width(call["x"].shape[2]),
        scale(call[name].floats()),
        bias(call[name + "_bias"].floats()),
        epsilon(call.real("epsilon")) {}

  // `room` holds `rows_at_once` tokens.
  void pack(const float* token, const Rows& rows, float* __restrict room) const {
    for (Index top = 0; top < rows.count; top += rows_at_once) {
      const Index count = std::min(rows_at_once, rows.count - top);
      Moments moments[rows_at_once];
      for (Index i = 0; i < count; ++i) moments[i] = Moments::of(token + i * width, width, epsilon);
      for (Index i = 0; i < count; ++i, token += width) {
        for (Index c = 0; c < width; c += lanes) {
          __builtin_prefetch(token + rows_at_once * width + c, 0, 2);
          const Vec standardized = moments[i].standardized(token + c);
          store(room + i * width + c, standardized * load(scale + c) + load(bias + c));
        }
      }
      rows.set({{room}, 0, width, count}, top);
    }
  }

  const Index width;
  const float *scale, *bias, epsilon;
};

struct Layer {
  Layer(const Call& call, const std::string& name, Index depth, const Tensor& scale = {absent})
      : pieces(pack_in_pieces({call[name], true, scale.floats()}, Number(call.integer("products")),
                              depth)),
        bias(scaled_bias(call[name + "_bias"], scale)) {}

  const std::vector<PackedWeights> pieces;
  const std::vector<float> bias;
};

struct Block {
  explicit Block(const Call& call)
      : type(Number(call.integer("products"))),
        gelu(Gelu(call.integer("gelu"))),
        width(call["x"].shape[2]),
        norm1(call, "norm1"),
        norm2(call, "norm2"),
        inputs{{call, "query", width}, {call, "key", width}, {call, "value", width}},
        dense(call, "dense", width, call["scale1"]),
        first(call, "first", width),
        second(call, "second", piece_depth, call["scale2"]) {}

  // What `project` and `add_branches` need as `room` for so many tokens.
  Index floats(Index count) const {
    return Rows::floats(type, count, width) + rows_at_once * width + count * hidden_step +
           Rows::floats(type, count, piece_depth);
  }

  // The queries, keys and values of tokens [top, top + count).
  void project(const float* x, const Tensor* projected, Index top, Index count, float* room) const {
    const Rows normed(type, count, width, room);
    norm1.pack(x + top * width, normed, room + Rows::floats(type, count, width));
    for (int i = 0; i < 3; ++i) {
      const Target target{{projected[i].array(), inputs[i].bias.data()}, top * width, width};
      multiply(normed, inputs[i].pieces[0], 0, width, target, inputs[(i + 1) % 3].pieces[0].data);
    }
  }

  // The hidden layer is made and used a piece at a time. In int8 each piece has its own scales, so
  // one very large activation costs only its own piece any precision.
  void add_branches(float* x, Array mixed, float* y, Index top, Index count, float* room) const {
    const Index start = top * width;
    const Matrix& widening = first.pieces[0];
    const Rows rows(type, count, width, room);
    room += Rows::floats(type, count, width);
    rows.set({mixed, start, width, count});
    multiply(rows, dense.pieces[0], 0, width, {{{y}, dense.bias.data(), {x}}, start, width},
             widening.data);
    norm2.pack(y + start, rows, room);
    const Array values{type == Number::int8 ? room : nullptr};  // int8 needs a row's range first
    for (size_t i = 0; i < second.pieces.size(); ++i) {
      const Index left = i * piece_depth, right = std::min(left + piece_depth, widening.columns);
      const Rows hidden(type, count, right - left, room + count * hidden_step);
      const Target activated{{values, first.bias.data(), {}, gelu}, -left, hidden_step, &hidden};
      multiply(rows, widening, left, right, activated, second.pieces[i].data);
      if (values) hidden.set({values, 0, hidden_step, count});
      const Target sum{{{y}, i ? nullptr : second.bias.data(), {y}}, start, width};
      multiply(hidden, second.pieces[i], 0, width, sum,
               right < widening.columns ? widening.at(right) : dense.pieces[0].data);
    }
  }

  const Number type;
  const Gelu gelu;
  const Index width;
  const Norm norm1, norm2;
  const Layer inputs[3], dense, first, second;
};

std::vector<Shape> shapes(const Call& call) {
  const Shape &x = call["x"].shape, &first = call["first"].shape;
  if (x.size() != 3 || x[2] != first[1] || first[0] % 64 || first[1] % 64) {
    throw std::invalid_argument("a block needs tokens that fit its weights, in multiples of 64");
  }
  return {x};
}

void forward(const Call& call) {
  const Block block(call);
  const Shape& whole = call["x"].shape;
  const bool by_image = whole[0] >= least_images_a_thread * thread_count();
  const int team = by_image ? 1 : thread_count();
  const Shape part{by_image ? 1 : whole[0], whole[1], whole[2]};
  const Index tokens = part[0] * part[1], size = tokens * part[2];
  const Index height = block_height(tokens, team), groups = divide_up(tokens, height);
  const attention::Forward attend(Number(call.integer("attention_products")), part, part[1], team);
  const Scratch scratch(std::max(block.floats(height), attend.floats()));
  const Index bytes = size * bytes_of(call.precision());
  const Buffer projections(3 * bytes * (by_image ? thread_count() : 1));

  const auto run = [&](Index image, const auto& for_each) {
    char* own = static_cast<char*>(projections.data()) + 3 * bytes * omp_get_thread_num();
    const auto tensor = [&](int i) { return Tensor{part, own + i * bytes, call.precision()}; };
    const Tensor projected[] = {tensor(0), tensor(1), tensor(2)};
    const Tensor& mixed = projected[0];  // each query's result takes its place
    float *x = call["x"].floats() + image * size, *y = call["y"].floats() + image * size;
    const auto count = [&](Index group) { return std::min(height, tokens - group * height); };
    for_each(groups, [&](Index group) {
      block.project(x, projected, group * height, count(group), scratch.mine());
    });
    for_each(attend.tasks(), [&](Index task) {
      attend(task, projected[0], projected[1], projected[2], mixed, scratch.mine());
    });
    for_each(groups, [&](Index group) {
      block.add_branches(x, mixed.array(), y, group * height, count(group), scratch.mine());
    });
  };
  const auto shared = [](Index tasks, const auto& work) { parallel_for(tasks, work); };
  const auto alone = [](Index tasks, const auto& work) {
    for (Index task = 0; task < tasks; ++task) work(task);
  };
  by_image ? parallel_for(whole[0], [&](Index image) { run(image, alone); }) : run(0, shared);
}

const Operator frozen_block(
    "frozen_block",
    {{"x", "scale1", "scale2", "norm1", "norm1_bias", "query", "query_bias", "key", "key_bias",
      "value", "value_bias", "dense", "dense_bias", "norm2", "norm2_bias", "first", "first_bias",
      "second", "second_bias"},
     {{"y", "float32"}},
     shapes,
     forward});

}  // namespace
}  // namespace fused

// Attention's forward pass, with products in the Number that the attribute `products` gives. A task
// packs one head's keys and values, and takes its queries a few at a time, so that the scores never
// leave the cache.
#include "attention.h"

#include <stdexcept>

#include "lanes.h"
#include "token_product.h"

namespace fused::attention {
namespace {

constexpr Index queries_at_once = 4 * strip;

std::vector<Shape> shapes(const Call& call) {
  const Shape &q = call["q"].shape, &k = call["k"].shape;
  if (q.size() != 3 || k.size() != 3 || q[2] % head || q[2] != k[2] || k != call["v"].shape) {
    throw std::invalid_argument("attention needs tokens of one width, a multiple of 64");
  }
  return {q};
}

// Turns scores into weights, with zeros from `keys` to `size`. Returns their sum.
float exponentiate(float* scores, Index keys, Index size) {
  constexpr float to_twos = score_scale * log2_e;
  const Index whole = round_up(keys, lanes);
  std::fill(scores + keys, scores + whole, -1e30f);
  Vec peaks = load(scores), sums{};
  for (Index at = lanes; at < whole; at += lanes) peaks = larger(load(scores + at), peaks);
  const float peak = lane_max(peaks);
  for (Index at = 0; at < whole; at += lanes) {
    const Vec weight = exp2_of_negative((load(scores + at) - peak) * to_twos);
    store(scores + at, weight);
    sums += weight;
  }
  for (Index at = whole; at < size; at += lanes) store(scores + at, Vec{});
  return lane_sum(sums);
}

FUSED_INLINE inline void prefetch_token(Array array, Index at) {
  for (Index byte = 0; byte < head * array.item_bytes(); byte += 64) {
    __builtin_prefetch(array.address(at) + byte, 0, 2);
  }
}

void forward(const Call& call) {
  const Number type = Number(call.integer("products"));
  const Tensor &q = call["q"], &k = call["k"];
  const Array v = call["v"].array(), y = call["y"].array();
  const Index queries = q.shape[1], keys = k.shape[1], width = q.shape[2], heads = head_count(q);
  const Matrix key_shape(type, head, keys), value_shape(type, keys, head);
  const Index depth = value_shape.words * per_word(type), step = padded(key_shape.columns);
  // With too few heads to go round, the threads share a head's queries.
  const Index share = round_up(divide_up(queries, divide_up(thread_count(), heads)), strip);
  const Index shares = divide_up(queries, share);
  const Scratch scratch(key_shape.floats() + value_shape.floats() + queries_at_once * step +
                        Rows::floats(type, queries_at_once, std::max(depth, head)));
  parallel_for(heads * shares, [&](Index task) {
    const Index number = task / shares, next = std::min(number + thread_count(), heads - 1);
    const Index q_start = head_start(q, number), k_start = head_start(k, number);
    const Index next_q = head_start(q, next), next_k = head_start(k, next);
    const Matrix key_matrix(type, head, keys, scratch.mine());
    const Matrix value_matrix(type, keys, head, key_matrix.data + key_matrix.floats());
    float *scores = value_matrix.data + value_matrix.floats();
    float *room = scores + queries_at_once * step;
    const Index columns = round_up(keys, panel / 2);
    for (Index column = 0; column < columns; column += lanes) {
      key_matrix.set_from_columns(column, {k.array(), k_start, width, keys});
    }
    for (Index column = 0; column < head; column += lanes) {
      value_matrix.set_from_rows(column, {v, k_start, width, keys});
    }
    const Index begin = task % shares * share, end = std::min(queries, begin + share);
    for (Index first = begin; first < end; first += queries_at_once) {
      const Index count = std::min(queries_at_once, end - first);
      alignas(64) float mixed[queries_at_once * head], sums[queries_at_once];
      const Rows asking(type, count, head, room), weights(type, count, keys, room);
      for (Index i = 0; i < count; ++i) asking.set(i, q.array(), q_start + (first + i) * width);
      multiply(asking, key_matrix, 0, columns, {{{scores}}, 0, step});
      for (Index i = 0, line = first * width; i < count; ++i, line += width) {
        prefetch_token(y, q_start + line);
        prefetch_token(q.array(), next_q + line);
        prefetch_token(k.array(), next_k + line);
        prefetch_token(v, next_k + line);
        sums[i] = exponentiate(scores + i * step, keys, depth);
        weights.set(i, {scores}, i * step);
      }
      multiply(weights, value_matrix, 0, head, {{{mixed}}, 0, head});
      for (Index i = 0; i < count; ++i) {
        const float inverse = 1 / sums[i];
        for (Index c = 0; c < head; c += lanes) {
          y.store(q_start + (first + i) * width + c, load(mixed + i * head + c) * inverse);
        }
      }
    }
  });
}

std::vector<Shape> gradient_shapes(const Call& call) {
  return {call["q"].shape, call["k"].shape, call["v"].shape};
}

const Operator attention("attention", {{"q", "k", "v"}, {{"y", "working"}}, shapes, forward},
                         {{"q", "k", "v", "y@GRAD"},
                          {{"q@GRAD", "q"}, {"k@GRAD", "k"}, {"v@GRAD", "v"}},
                          gradient_shapes,
                          backward});

}  // namespace
}  // namespace fused::attention

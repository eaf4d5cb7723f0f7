// Attention's forward pass, with products in the Number that the attribute `products` gives. A task
// packs one head's keys and values, and takes its queries a few at a time, so that the scores never
// leave the cache.
#include "attention.h"

#include <stdexcept>

#include "lanes.h"
#include "memory.h"

namespace fused::attention {
namespace {

constexpr Index queries_at_once = 5 * strip;

std::vector<Shape> shapes(const Call& call) {
  const Shape &q = call["q"].shape, &k = call["k"].shape;
  if (q.size() != 3 || k.size() != 3 || q[2] % head || q[2] != k[2] || k != call["v"].shape) {
    throw std::invalid_argument("attention needs tokens of one width, a multiple of 64");
  }
  return {q};
}

void prefetch(const Lines& tokens) {
  for (Index token = 0; token < tokens.count; ++token) {
    const char* start = tokens.array.address(tokens.start + token * tokens.step);
    for (Index byte = 0; byte < head * tokens.array.item_bytes(); byte += 64) {
      __builtin_prefetch(start + byte, 0, 2);
    }
  }
}

void forward(const Call& call) {
  const Number type = Number(call.integer("products"));
  const Tensor &q = call["q"], &k = call["k"], &v = call["v"], &y = call["y"];
  const Index queries = q.shape[1], keys = k.shape[1], heads = head_count(q);
  const Index step = padded(scored(keys));
  // With too few heads to go round, the threads share a head's queries.
  const Index share = round_up(divide_up(queries, divide_up(thread_count(), heads)), strip);
  const Index shares = divide_up(queries, share);
  const Scratch scratch(Matrix(type, head, keys).floats() + Matrix(type, keys, head).floats() +
                        queries_at_once * step +
                        Rows::floats(type, queries_at_once, std::max(keys, head)));
  parallel_for(heads * shares, [&](Index task) {
    const Index number = task / shares, next = std::min(number + thread_count(), heads - 1);
    const Matrix key_matrix(type, head, keys, scratch.mine());
    const Matrix value_matrix(type, keys, head, key_matrix.end());
    float *scores = value_matrix.end(), *room = scores + queries_at_once * step;
    pack_to_compare(key_matrix, head_of(k, number));
    pack_to_mix(value_matrix, head_of(v, number));
    const Index begin = task % shares * share, length = std::min(queries - begin, share);
    const Index even = divide_up(length, divide_up(length, queries_at_once));
    for (Index first = begin; first < begin + length; first += even) {
      const Index count = std::min(even, begin + length - first);
      alignas(64) float mixed[queries_at_once * head], inverse_sums[queries_at_once];
      const Rows asking(type, count, head, room), weights(type, count, keys, room);
      const Lines out = head_of(y, number).some(first, count);
      asking.set(head_of(q, number).some(first, count));
      prefetch(head_of(k, next).some(first, count));
      multiply(asking, key_matrix, 0, scored(keys), {{{scores}}, 0, step});
      prefetch(head_of(v, next).some(first, count));
      exponentiate({{scores}, 0, step, count}, keys, inverse_sums);
      prefetch(out);
      weights.set({{scores}, 0, step, count});
      prefetch(head_of(q, next).some(first, count));
      multiply(weights, value_matrix, 0, head, {{{mixed}}, 0, head});
      for (Index i = 0; i < count; ++i) {
        for (Index c = 0; c < head; c += lanes) {
          out.array.store(out.start + i * out.step + c, load(mixed + i * head + c) * inverse_sums[i]);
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

// The peaks of all the lines come first: no line's exponentials then wait for its own.
void exponentiate(const Lines& scores, Index keys, float* inverse_sums) {
  constexpr float to_twos = score_scale * log2_e;
  const Index last = (keys - 1) / lanes * lanes, count = scores.count, step = scores.step;
  Vec lane;
  for (int i = 0; i < lanes; ++i) lane[i] = i;
  const Ints is_key = lane < float(keys - last);
  float* const top = static_cast<float*>(scores.array.data) + scores.start;
  float* const peaks = inverse_sums;
  for (Index i = 0; i < count; ++i) {
    const float* line = top + i * step;
    Vec peak = is_key ? load(line + last) : splat(line[0]);
    for (Index at = 0; at < last; at += lanes) peak = larger(load(line + at), peak);
    peaks[i] = lane_max(peak);
  }
  for (Index i = 0; i < count; ++i) {
    float* line = top + i * step;
    const auto weight_at = [line, peak = peaks[i]](Index at) FUSED_INLINE {
      return exp2_of_negative((load(line + at) - peak) * to_twos);
    };
    Vec sums = Vec(Ints(weight_at(last)) & is_key);
    store(line + last, sums);
    if (last + lanes < scored(keys)) store(line + last + lanes, Vec{});
#pragma GCC unroll 2
    for (Index at = 0; at < last; at += lanes) {
      const Vec weight = weight_at(at);
      store(line + at, weight);
      sums += weight;
    }
    inverse_sums[i] = 1 / lane_sum(sums);
  }
}

}  // namespace fused::attention

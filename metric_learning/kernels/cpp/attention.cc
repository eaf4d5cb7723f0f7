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
  const Tensor &q = call["q"], &k = call["k"], &v = call["v"], &y = call["y"];
  const Forward attend(Number(call.integer("products")), q.shape, k.shape[1], thread_count());
  const Scratch scratch(attend.floats());
  parallel_for(attend.tasks(), [&](Index task) { attend(task, q, k, v, y, scratch.mine()); });
}

std::vector<Shape> gradient_shapes(const Call& call) {
  return {call["q"].shape, call["k"].shape, call["v"].shape};
}

const Operator attention("attention", {{"q", "k", "v"}, {{"y", "working"}}, shapes, forward},
                         {{"q", "k", "v", "y@GRAD"},
                          {{"q@GRAD", "q"}, {"k@GRAD", "k"}, {"v@GRAD", "v"}},
                          gradient_shapes,
                          backward});

// Calls write(line, key, first, second) with the weights of each two vectors of keys. The peaks of
// all the lines come first: no line's exponentials then wait for its own.
template <Number type, class Write>
void for_weights(const Lines scores, Index keys, float* inverse_sums, const Write write) {
  constexpr float to_twos = score_scale * log2_e, never = -1e30f;
  const Index size = scored(keys), last = size - 2 * lanes;
  float* const top = static_cast<float*>(scores.array.data) + scores.start;
  float* const peaks = inverse_sums;
  Vec lane;
  for (int i = 0; i < lanes; ++i) lane[i] = last + i;
  const Ints is_key[] = {lane < float(keys), lane + lanes < float(keys)};
  for (Index i = 0; i < scores.count; ++i) {
    const float* line = top + i * scores.step;
    Vec peak = larger(is_key[0] ? load(line + last) : never,
                      is_key[1] ? load(line + last + lanes) : never);
    for (Index at = 0; at < last; at += 2 * lanes) {
      peak = larger(larger(load(line + at), load(line + at + lanes)), peak);
    }
    peaks[i] = lane_max(peak);
  }
  for (Index i = 0; i < scores.count; ++i) {
    const auto weight_at = [line = top + i * scores.step, peak = peaks[i]](Index at) FUSED_INLINE {
      return exp2_of_negative<type>((load(line + at) - peak) * to_twos);
    };
    const Vec first = Vec(Ints(weight_at(last)) & is_key[0]);
    const Vec second = Vec(Ints(weight_at(last + lanes)) & is_key[1]);
    write(i, last, first, second);
    Vec sums = first + second;
    for (Index at = 0; at < last; at += 2 * lanes) {
      const Vec first = weight_at(at), second = weight_at(at + lanes);
      write(i, at, first, second);
      sums += first + second;
    }
    inverse_sums[i] = 1 / lane_sum(sums);
  }
}

}  // namespace

Forward::Forward(Number type, const Shape& shape, Index keys, int threads)
    : type(type),
      threads(threads),
      heads(shape[0] * (shape[2] / head)),
      queries(shape[1]),
      keys(keys),
      step(padded(scored(keys))),
      share(round_up(divide_up(queries, divide_up(threads, heads)), strip)),
      shares(divide_up(queries, share)) {}

Index Forward::floats() const {
  return Matrix(type, head, keys).floats() + Matrix(type, keys, head).floats() +
         queries_at_once * step + Rows::floats(type, queries_at_once, std::max(keys, head));
}

void Forward::operator()(Index task, const Tensor& q, const Tensor& k, const Tensor& v,
                         const Tensor& y, float* room) const {
  const Index number = task / shares, next = std::min(number + threads, heads - 1);
  const Matrix key_matrix(type, head, keys, room);
  const Matrix value_matrix(type, keys, head, key_matrix.end());
  float *scores = value_matrix.end(), *packed = scores + queries_at_once * step;
  pack_to_compare(key_matrix, head_of(k, number));
  pack_to_mix(value_matrix, head_of(v, number));
  const Index begin = task % shares * share, length = std::min(queries - begin, share);
  const Index even = divide_up(length, divide_up(length, queries_at_once));
  for (Index first = begin; first < begin + length; first += even) {
    const Index count = std::min(even, begin + length - first);
    alignas(64) float mixed[queries_at_once * head], inverse_sums[queries_at_once];
    const Rows some_queries(type, count, head, packed), weights(type, count, keys, packed);
    const Lines out = head_of(y, number).some(first, count);
    some_queries.set(head_of(q, number).some(first, count));
    prefetch(head_of(k, next).some(first, count));
    multiply(some_queries, key_matrix, 0, scored(keys), {{{scores}}, 0, step});
    prefetch(head_of(v, next).some(first, count));
    exponentiate({{scores}, 0, step, count}, keys, inverse_sums, &weights);
    prefetch(out);
    prefetch(head_of(q, next).some(first, count));
    multiply(weights, value_matrix, 0, head, {{{mixed}}, 0, head});
    for (Index i = 0; i < count; ++i) {
      for (Index c = 0; c < head; c += lanes) {
        out.array.store(out.start + i * out.step + c, load(mixed + i * head + c) * inverse_sums[i]);
      }
    }
  }
}

void exponentiate(const Lines& scores, Index keys, float* inverse_sums, const Rows* packed) {
  if (packed && packed->type == Number::bfloat16) {
    const auto write = [rows = *packed](Index i, Index at, Vec first, Vec second) FUSED_INLINE {
      store(rows.data + size_t(at) / (2 * lanes) * rows.chunk_step + i * lanes,
            to_words<Number::bfloat16>([&](int part) { return part ? second : first; }));
    };
    return for_weights<Number::bfloat16>(scores, keys, inverse_sums, write);
  }
  const auto write = [scores](Index i, Index at, Vec first, Vec second) FUSED_INLINE {
    float* line = static_cast<float*>(scores.array.data) + scores.start + i * scores.step;
    store(line + at, first);
    store(line + at + lanes, second);
  };
  for_weights<Number::float32>(scores, keys, inverse_sums, write);
  if (packed) packed->set(scores);
}

}  // namespace fused::attention

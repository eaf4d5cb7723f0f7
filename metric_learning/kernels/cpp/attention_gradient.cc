// Attention's backward pass. A task is one head of one image, and takes its queries a block at a
// time. It computes their weights again, which costs less than keeping them.
#include "attention.h"
#include "lanes.h"
#include "memory.h"

namespace fused::attention {
namespace {

constexpr Index queries_at_once = 96;

// Divides a query's weights by their sum, and turns their gradient into that of the scores.
void softmax_gradient(float* weights, float inverse_sum, float* gradient, Index size) {
  Vec products{};
  for (Index at = 0; at < size; at += lanes) products += load(weights + at) * load(gradient + at);
  const float mean = lane_sum(products) * inverse_sum;
  for (Index at = 0; at < size; at += lanes) {
    const Vec weight = load(weights + at) * inverse_sum;
    store(weights + at, weight);
    store(gradient + at, weight * (load(gradient + at) - mean) * score_scale);
  }
}

void copy(const float* rows, const Lines& to) {
  for (Index token = 0; token < to.count; ++token) {
    for (Index c = 0; c < head; c += lanes) {
      to.array.store(to.start + token * to.step + c, load(rows + token * head + c));
    }
  }
}

}  // namespace

void backward(const Call& call) {
  const Number type = Number(call.integer("products"));
  const Index keys = call["k"].shape[1], size = scored(keys), step = padded(size);
  const Index compared = Matrix(type, head, keys).floats(), mixed = Matrix(type, keys, head).floats();
  const Scratch matrices(2 * compared + mixed + Matrix(type, queries_at_once, head).floats());
  const Scratch scores(2 * queries_at_once * step), sums(2 * keys * head);
  const Scratch rows(std::max(Rows::floats(type, queries_at_once, std::max(keys, head)),
                              Rows::floats(type, keys, queries_at_once)));
  parallel_for(head_count(call["q"]), [&](Index task) {
    const auto part = [&](const char* name) { return head_of(call[name], task); };
    const Matrix k_compared(type, head, keys, matrices.mine());
    const Matrix v_compared(type, head, keys, k_compared.end());
    const Matrix k_mixed(type, keys, head, v_compared.end());
    pack_to_compare(k_compared, part("k"));
    pack_to_compare(v_compared, part("v"));
    pack_to_mix(k_mixed, part("k"));
    float *weights = scores.mine(), *d_scores = weights + queries_at_once * step;
    float *dk = sums.mine(), *dv = dk + keys * head;
    for (Index first = 0; first < call["q"].shape[1]; first += queries_at_once) {
      const Lines q = part("q").some(first, queries_at_once);
      const Lines dy = part("y@GRAD").some(first, q.count), dq = part("q@GRAD").some(first, q.count);
      const auto compare = [&](const Lines& tokens, const Matrix& others, float* out) {
        const Rows left(type, q.count, head, rows.mine());
        left.set(tokens);
        multiply(left, others, 0, size, {{{out}}, 0, step});
      };
      const auto add_to_each_key = [&](float* by_query, const Lines& tokens, float* sum) {
        const Rows left(type, keys, q.count, rows.mine());
        const Matrix right(type, q.count, head, k_mixed.end());
        left.set_from_columns({{by_query}, 0, step, q.count});
        pack_to_mix(right, tokens);
        multiply(left, right, 0, head, {{{sum}, nullptr, {first ? sum : nullptr}}, 0, head});
      };
      compare(q, k_compared, weights);
      compare(dy, v_compared, d_scores);
      float inverse_sums[queries_at_once];
      exponentiate({{weights}, 0, step, q.count}, keys, inverse_sums);
      for (Index i = 0; i < q.count; ++i) {
        softmax_gradient(weights + i * step, inverse_sums[i], d_scores + i * step, size);
      }
      add_to_each_key(weights, dy, dv);
      add_to_each_key(d_scores, q, dk);
      const Rows left(type, q.count, keys, rows.mine());
      left.set({{d_scores}, 0, step, q.count});
      multiply(left, k_mixed, 0, head, {{dq.array}, dq.start, dq.step});
    }
    copy(dk, part("k@GRAD"));
    copy(dv, part("v@GRAD"));
  });
}

}  // namespace fused::attention

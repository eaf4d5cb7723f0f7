// Attention's backward pass, in float32 at either precision.
//
// A task is one head of one image, and takes its queries a panel at a time. It computes the scores
// again, and holds them as [keys][panel], so that the softmax runs down the columns.
#include "attention.h"
#include "exponential.h"
#include "memory.h"
#include "multiply.h"

namespace fused::attention {
namespace {

// One head's [tokens][head] part of a tensor, and the layouts that products want it in.
struct Part {
  Part(const Tensor& tensor, Index task)
      : array(tensor.array()),
        tokens(tensor.shape[1]),
        step(tensor.shape[2]),
        start(head_start(tensor, task)) {}

  // [tokens][head]
  void to_rows(float* out) const {
    each(0, tokens, [&](Index t, Index c, Index at) { store(out + t * head + c, array.load(at)); });
  }

  // [head / panel][count][panel]
  void to_panels(Index first, Index count, float* out) const {
    each(first, count, [&](Index t, Index c, Index at) {
      store(out + (c / panel * count + t) * panel + c % panel, array.load(at));
    });
  }

  // [head][panel], with zeros past `count` tokens
  void to_columns(Index first, Index count, float* out) const {
    if (count < panel) std::fill_n(out, head * panel, 0.0f);
    each(first, count, [&](Index t, Index c, Index at) {
      const Vec value = array.load(at);
#pragma GCC unroll 16
      for (int lane = 0; lane < lanes; ++lane) out[(c + lane) * panel + t] = value[lane];
    });
  }

  void from_rows(Index first, Index count, const float* rows) const {
    each(first, count,
         [&](Index t, Index c, Index at) { array.store(at, load(rows + t * head + c)); });
  }

  template <class Visit>
  FUSED_INLINE void each(Index first, Index count, const Visit& visit) const {
    for (Index t = 0; t < count; ++t) {
      for (Index c = 0; c < head; c += lanes) visit(t, c, start + (first + t) * step + c);
    }
  }

  const Array array;
  const Index tokens, step, start;
};

// out[rows][head] = left[rows][depth] x the Part in `panels`
void mix(Left left, Index rows, Index depth, const float* panels, float* out, bool accumulate) {
  for (Index c = 0; c < head; c += panel) {
    multiply(left, panels + c * depth, rows, depth, out + c, head, accumulate);
  }
}

// out[keys][panel] = the dot products of `rows` with `count` tokens of `part`
void compare(const float* rows, Index keys, const Part& part, Index first, Index count,
             float* out) {
  alignas(64) float columns[head * panel];
  part.to_columns(first, count, columns);
  multiply({rows, head, 1}, columns, keys, head, out, panel, false);
}

void softmax_columns(float* scores, Index keys, Index count) {
  const float* const end = scores + keys * panel;
  for (float* top = scores; top < scores + count; top += lanes) {
    Vec peak = load(top), sum{};
    for (float* at = top; at < end; at += panel) peak = load(at) > peak ? load(at) : peak;
    for (float* at = top; at < end; at += panel) {
      const Vec weight = exp_of_negative((load(at) - peak) * score_scale);
      store(at, weight);
      sum += weight;
    }
    const Vec share = 1 / sum;
    for (float* at = top; at < end; at += panel) store(at, load(at) * share);
  }
}

// Turns the gradient of the weights into that of the scores before their scaling.
void softmax_gradient(const float* weights, float* gradient, Index keys, Index count) {
  for (Index top = 0; top < count; top += lanes) {
    Vec mean{};
    for (Index at = top; at < keys * panel; at += panel) {
      mean += load(weights + at) * load(gradient + at);
    }
    for (Index at = top; at < keys * panel; at += panel) {
      store(gradient + at, load(weights + at) * (load(gradient + at) - mean) * score_scale);
    }
  }
}

}  // namespace

void backward(const Call& call) {
  const Index keys = call["k"].shape[1], size = keys * head;
  const Scratch scratch(5 * size + 2 * keys * panel);
  parallel_for(head_count(call["q"]), [&](Index task) {
    const Part q(call["q"], task), k(call["k"], task), dy(call["y@GRAD"], task);
    float *k_rows = scratch.mine(), *k_panels = k_rows + size, *v_rows = k_panels + size;
    float *dk = v_rows + size, *dv = dk + size;
    float *weights = dv + size, *d_scores = weights + keys * panel;
    alignas(64) float block[panel * head];
    k.to_rows(k_rows);
    k.to_panels(0, keys, k_panels);
    Part(call["v"], task).to_rows(v_rows);
    for (Index first = 0; first < q.tokens; first += panel) {
      const Index count = std::min<Index>(panel, q.tokens - first);
      compare(k_rows, keys, q, first, count, weights);
      softmax_columns(weights, keys, count);
      compare(v_rows, keys, dy, first, count, d_scores);
      softmax_gradient(weights, d_scores, keys, count);
      dy.to_panels(first, count, block);
      mix({weights, panel, 1}, keys, count, block, dv, first > 0);
      q.to_panels(first, count, block);
      mix({d_scores, panel, 1}, keys, count, block, dk, first > 0);
      mix({d_scores, 1, panel}, count, keys, k_panels, block, false);
      Part(call["q@GRAD"], task).from_rows(first, count, block);
    }
    Part(call["k@GRAD"], task).from_rows(0, keys, dk);
    Part(call["v@GRAD"], task).from_rows(0, keys, dv);
  });
}

}  // namespace fused::attention

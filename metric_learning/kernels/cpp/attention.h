// y = softmax(q k' / 8) v for each head of 64 channels: what its two passes share.
#pragma once

#include "operator.h"
#include "token_product.h"

namespace fused::attention {

constexpr Index head = 64;
constexpr float score_scale = 0.125f;

// Heads are numbered through the batch.
inline Index head_count(const Tensor& q) { return q.shape[0] * (q.shape[2] / head); }

// A head's [tokens][head] part of a tensor.
inline Lines head_of(const Tensor& tensor, Index number) {
  const Index tokens = tensor.shape[1], width = tensor.shape[2], heads = width / head;
  return {tensor.array(), number / heads * tokens * width + number % heads * head, width, tokens};
}

// Scores are worked out for this many keys, and those past the last are ignored.
constexpr Index scored(Index keys) { return round_up(keys, 2 * lanes); }

// The right factor [head][tokens], to compare others with the tokens.
inline void pack_to_compare(const Matrix& matrix, const Lines& tokens) {
  for (Index at = 0; at < scored(tokens.count); at += lanes) matrix.set_from_columns(at, tokens);
}

// The right factor [tokens][head], to take weighted sums of the tokens.
inline void pack_to_mix(const Matrix& matrix, const Lines& tokens) {
  for (Index at = 0; at < head; at += panel) matrix.set_from_rows(at, tokens);
}

// Turns lines of scores into weights, with zeros past `keys`: into `packed` if it is given, else in
// place. Dividing by their sums is left to the caller, who gets the inverses.
void exponentiate(const Lines& scores, Index keys, float* inverse_sums, const Rows* packed = nullptr);

// The forward pass for queries of this shape, cut into tasks for so many threads.
class Forward {
 public:
  Forward(Number type, const Shape& queries, Index keys, int threads);

  Index tasks() const { return heads * shares; }
  Index floats() const;  // that a task needs as `room`

  // `y` may be `q` itself.
  void operator()(Index task, const Tensor& q, const Tensor& k, const Tensor& v, const Tensor& y,
                  float* room) const;

 private:
  const Number type;
  const Index threads, heads, queries, keys, step;
  const Index share, shares;  // with too few heads to go round, the threads share a head's queries
};

void backward(const Call& call);

}  // namespace fused::attention

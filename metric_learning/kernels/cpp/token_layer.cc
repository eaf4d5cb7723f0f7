#include "token_layer.h"

namespace fused {

PackedWeights::PackedWeights(const Weights& weights, Number type, Index first, Index depth,
                             bool transposed)
    : Matrix(type, depth, weights.tensor.shape[transposed]) {
  const Array array = weights.tensor.array();
  const Index inputs = weights.tensor.shape[1];
  const float* scale = weights.scale;
  const Lines lines = transposed
                          ? Lines{array, first * inputs, inputs, depth, scale ? scale + first : scale}
                          : Lines{array, first, inputs, columns, scale};
  std::string layout = "tokens";
  for (Index part : {Index(type), first, depth, Index(transposed)}) {
    layout += " " + std::to_string(part);
  }
  owner_ = packed_weights(weights, layout, floats() * float_bytes, [&](Buffer& room) {
    data = room.floats();
    parallel_ranges(columns, panel, [&](Index left, Index right) {
      if (transposed) return set_from_rows(left, lines);
      for (Index column = left; column < right; column += lanes) set_from_columns(column, lines);
    });
  });
  data = owner_->floats();
}

std::vector<PackedWeights> pack_in_pieces(const Weights& weights, Number type, Index depth,
                                          bool transposed) {
  const Index whole = weights.tensor.shape[!transposed];
  std::vector<PackedWeights> pieces;
  for (Index first = 0; first < whole; first += depth) {
    pieces.emplace_back(weights, type, first, std::min(depth, whole - first), transposed);
  }
  return pieces;
}

std::vector<float> scaled_bias(const Tensor& bias, const Tensor& scale) {
  std::vector<float> scaled(bias.floats(), bias.floats() + bias.size());
  for (Index i = 0; i < scale.size(); ++i) scaled[i] *= scale.floats()[i];
  return scaled;
}

void multiply_tokens(Number type, Index tokens, Array x, const Weights& weights, const Finish& y,
                     bool transposed) {
  const Index inputs = weights.tensor.shape[!transposed], outputs = weights.tensor.shape[transposed];
  const bool can_accumulate = y.array.type == Number::float32 && y.gelu == Gelu::none;
  const Index depth = can_accumulate && inputs > 2 * piece_depth ? piece_depth : inputs;
  const auto pieces = pack_in_pieces(weights, type, depth, transposed);
  const Index height = block_height(tokens), blocks = divide_up(tokens, height);
  // With too few tokens to go round, the threads share the columns.
  const Index span = round_up(divide_up(outputs, divide_up(thread_count(), blocks)), panel);
  const Index spans = divide_up(outputs, span);
  const Scratch scratch(Rows::floats(type, height, depth));
  parallel_for(blocks * spans, [&](Index task) {
    const Index top = task / spans * height, left = task % spans * span;
    Target target{y, top * outputs, outputs};
    for (size_t i = 0; i < pieces.size(); ++i) {
      const Index first = i * depth, count = std::min(height, tokens - top);
      const Rows rows(type, count, std::min(depth, inputs - first), scratch.mine());
      rows.set({x, top * inputs + first, inputs, count});
      const float* next = pieces[(i + 1) % pieces.size()].at(left);
      multiply(rows, pieces[i], left, std::min(outputs, left + span), target, next);
      target.finish = {y.array, nullptr, y.array};
    }
  });
}

// A task owns its part of the sums through all the tokens, so the threads' number changes no bit.
void sum_over_tokens(Number type, Index tokens, Array dy, Index outputs, Array x, Index inputs,
                     float* sums) {
  constexpr Index height = 16 * strip;  // in whole vectors, as `set_from_columns` reads them
  const Index pieces = divide_up(tokens, piece_depth), groups = divide_up(outputs, height);
  const Index piece_floats = Matrix(type, piece_depth, inputs).floats();
  const Floats packed(pieces * piece_floats);
  const auto lines = [&](Array array, Index width, Index piece, Index column = 0) {
    return Lines{array, column, width, tokens}.some(piece * piece_depth, piece_depth);
  };
  const auto matrix = [&](Index piece) {
    return Matrix(type, lines(x, inputs, piece).count, inputs, packed.floats() + piece * piece_floats);
  };
  parallel_for(pieces, [&](Index piece) {
    for (Index column = 0; column < inputs; column += panel) {
      matrix(piece).set_from_rows(column, lines(x, inputs, piece));
    }
  });
  const Index span = round_up(divide_up(inputs, divide_up(2 * thread_count(), groups)), panel);
  const Index spans = divide_up(inputs, span);
  const Scratch scratch(Rows::floats(type, height, piece_depth));
  parallel_for(groups * spans, [&](Index task) {
    const Index top = task / spans * height, left = task % spans * span;
    for (Index piece = 0; piece < pieces; ++piece) {
      const Lines gradients = lines(dy, outputs, piece, top);
      const Rows rows(type, std::min(height, outputs - top), gradients.count, scratch.mine());
      rows.set_from_columns(gradients);
      const Target target{{{sums}, nullptr, {piece ? sums : nullptr}}, top * inputs, inputs};
      multiply(rows, matrix(piece), left, std::min(inputs, left + span), target,
               matrix((piece + 1) % pieces).at(left));
    }
  });
}

}  // namespace fused

// A transformer's first tokens, where no gradient is wanted: the class token and the registers, each
// optional, then patch x weight' + bias + position for each patch. The positions are a square table,
// resized as down x table x across'. What is the same for every image is kept, as packed weights are.
#include <stdexcept>

#include "token_layer.h"

namespace fused {
namespace {

std::vector<Shape> shapes(const Call& call) {
  const Shape &pixels = call["pixels"].shape, &weight = call["weight"].shape;
  const Index rows = call["down"].shape[0], columns = call["across"].shape[0], width = weight[0];
  if (pixels != Shape{pixels[0], rows * weight[2], columns * weight[3], weight[1]} || width % 64) {
    throw std::invalid_argument("the images do not fit the patches");
  }
  const Index leading = (call["class_token"].size() + call["registers"].size()) / width;
  return {{pixels[0], leading + rows * columns, width}};
}

// out += the sum of factors[i] * lines[i]
void add_mixture(const float* factors, const float* lines, Index count, Index length, float* out) {
  for (Index i = 0; i < count; ++i, lines += length) {
    for (Index at = 0; factors[i] && at < length; at += lanes) {
      store(out + at, load(out + at) + factors[i] * load(lines + at));
    }
  }
}

// The tokens of an image whose pixels are all zero.
void write_offsets(const Call& call, float* out) {
  const Tensor &down = call["down"], &across = call["across"], &registers = call["registers"];
  const Index width = call["bias"].size(), side = down.shape[1];
  const float* table = call["positions"].floats();
  for (Index i = 0; i < call["class_token"].size(); ++i) {
    *out++ = call["class_token"].floats()[i] + *table++;
  }
  out = std::copy_n(registers.floats(), registers.size(), out);
  for (Index row = 0; row < down.shape[0]; ++row) {
    std::vector<float> line(side * width);
    add_mixture(down.floats() + row * side, table, side, side * width, line.data());
    for (Index column = 0; column < across.shape[0]; ++column, out += width) {
      std::copy_n(call["bias"].floats(), width, out);
      add_mixture(across.floats() + column * side, line.data(), side, width, out);
    }
  }
}

// The weights in the pixels' order, channels last, with zeros up to `depth`.
void pack(const Tensor& weight, Index depth, const Matrix& matrix) {
  const Index channels = weight.shape[1], area = weight.shape[2] * weight.shape[3];
  std::vector<float> lines(matrix.columns * depth);
  for (Index i = 0; i < weight.size(); ++i) {
    lines[i / area / channels * depth + i % area * channels + i / area % channels] =
        weight.floats()[i];
  }
  for (Index column = 0; column < matrix.columns; column += lanes) {
    matrix.set_from_columns(column, {{lines.data()}, 0, depth, matrix.columns});
  }
}

void forward(const Call& call) {
  const Number type = Number(call.integer("products"));
  const Tensor &pixels = call["pixels"], &weight = call["weight"], &y = call["y"];
  const Index tokens = y.shape[1], width = y.shape[2], columns = call["across"].shape[0];
  const Index patches = call["down"].shape[0] * columns, leading = tokens - patches;
  const Index size = weight.shape[2], run = size * pixels.shape[3], line = columns * run;
  const Index depth = words_for(type, size * run) * per_word(type);
  const Matrix shape(type, depth, width);
  const auto packed = packed_weights(
      {weight, true}, "patches " + std::to_string(int(type)), shape.floats() * float_bytes,
      [&](Buffer& room) { pack(weight, depth, Matrix(type, depth, width, room.floats())); });
  const auto offsets = packed_weights(
      {call["positions"], true}, std::to_string(tokens) + " in rows of " + std::to_string(columns),
      tokens * width * float_bytes, [&](Buffer& room) { write_offsets(call, room.floats()); });

  const Index height = block_height(patches), blocks = divide_up(patches, height);
  const Scratch scratch(depth + Rows::floats(type, height, depth));
  parallel_for(y.shape[0] * blocks, [&](Index task) {
    const Index image = task / blocks, top = task % blocks * height;
    float *patch = scratch.mine(), *out = y.floats() + image * tokens * width;
    const Rows rows(type, std::min(height, patches - top), depth, patch + depth);
    std::fill(patch + size * run, patch + depth, 0.0f);
    for (Index i = top; i < top + rows.count; ++i) {
      const float* corner =
          pixels.floats() + (image * pixels.shape[1] + i / columns * size) * line + i % columns * run;
      for (Index r = 0; r < size; ++r) std::copy_n(corner + r * line, run, patch + r * run);
      rows.set({{patch}, 0, 0, 1}, i - top);
    }
    if (!top) std::copy_n(offsets->floats(), leading * width, out);
    const Target target{{{out}, nullptr, {offsets->floats()}}, (leading + top) * width, width};
    multiply(rows, Matrix(type, depth, width, packed->floats()), 0, width, target);
  });
}

const Operator patch_tokens(
    "patch_tokens",
    {{"pixels", "weight", "bias", "positions", "down", "across", "class_token", "registers"},
     {{"y", "float32"}},
     shapes,
     forward});

}  // namespace
}  // namespace fused

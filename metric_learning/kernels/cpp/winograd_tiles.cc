#include "winograd_tiles.h"

namespace fused {
namespace {

// Transforms the squares that reach `margin` pixels beyond each tile, with zeros outside the map.
template <class Transform, int margin, Number type>
void read_squares(const Tiles& tiles, void* data, Index channels, Index first, Index last,
                  const Planes out) {
  constexpr int side = Transform::from;
  const std::vector<float> zeros(channels);
  const Array map{data, type};
  Place at = tiles.place(first);
  for (Index tile = 0; tile < last - first; ++tile, at.advance()) {
    void* pixels[side][side];
    for (int row = 0; row < side; ++row) {
      for (int column = 0; column < side; ++column) {
        const Index y = 4 * at.row + row - margin, x = 4 * at.column + column - margin;
        const bool inside = y >= 0 && y < tiles.height && x >= 0 && x < tiles.width;
        const Index pixel = (at.image * tiles.height + y) * tiles.width + x;
        pixels[row][column] = inside ? map.address(pixel * channels) : (void*)zeros.data();
      }
    }
    for (Index channel = 0; channel < channels; channel += lanes) {
      float* to = out.at(0, tile, channel);
      transform<Transform>(
          [&](int row, int column)
              FUSED_INLINE { return Array{pixels[row][column], type}.load(channel); },
          [&](int, int, Vec value) FUSED_INLINE {
            store(to, value);
            to += out.plane_step;
          });
    }
  }
}

}  // namespace

void Tiles::read_inputs(Array map, Index channels, Index first, Index last, Planes out) const {
  const auto read = map.type == Number::float32 ? read_squares<InputTransform, 1, Number::float32>
                                                : read_squares<InputTransform, 1, Number::bfloat16>;
  read(*this, map.data, channels, first, last, out);
}

void Tiles::read_gradients(Array map, Index channels, Index first, Index last, Planes out) const {
  const auto read = map.type == Number::float32
                        ? read_squares<OutputGradientTransform, 0, Number::float32>
                        : read_squares<OutputGradientTransform, 0, Number::bfloat16>;
  read(*this, map.data, channels, first, last, out);
}

void Tiles::write_outputs(const Planes sums, Index first, Index last, Index left, Index span,
                          Index channels, const Result& result) const {
  constexpr Index group = 64;  // channels that are written together, a pixel at a time
  const Result out = result;
  Place at = place(first);
  for (Index tile = 0; tile < last - first; ++tile, at.advance()) {
    const Index rows = std::min<Index>(4, height - 4 * at.row);
    const Index columns = std::min<Index>(4, width - 4 * at.column);
    const Index corner = (at.image * height + 4 * at.row) * width + 4 * at.column;
    for (Index begin = 0; begin < span; begin += group) {
      const Index count = std::min(group, span - begin);
      alignas(64) float pixels[4][4][group];
      for (Index i = 0; i < count; i += lanes) {
        const float* from = sums.at(0, tile, begin + i);
        transform<OutputTransform>(
            [&](int row, int column)
                FUSED_INLINE { return load(from + (6 * row + column) * sums.plane_step); },
            [&](int row, int column, Vec value)
                FUSED_INLINE { store(pixels[row][column] + i, value); });
      }
      for (Index row = 0; row < rows; ++row) {
        for (Index column = 0; column < columns; ++column) {
          const Index start = (corner + row * width + column) * channels + left + begin;
          for (Index i = 0; i < count; i += lanes) {
            out.write(start + i, left + begin + i, load(pixels[row][column] + i));
          }
        }
      }
    }
  }
}

}  // namespace fused

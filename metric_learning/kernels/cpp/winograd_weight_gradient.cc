// The weight gradient of a 3 x 3 convolution, by the transpose of Winograd's method. In each plane,
// dw = inputs transposed x gradients, which sums over the tiles.
#include "filter.h"
#include "winograd_tiles.h"

namespace fused {
namespace {

constexpr Index side = 64;  // channels in a band of the inputs

// A block of tiles in Winograd's domain, from both maps.
struct Block {
  Block(const Convolution& conv, Array x, Array dy, Index rows, float* room)
      : conv(conv),
        x(x),
        dy(dy),
        inputs(Planes::in_bands(room, rows, conv.inputs, side)),
        gradients(Planes::in_bands(room + input_floats(conv, rows), rows, conv.outputs)) {}

  static Index input_floats(const Convolution& conv, Index rows) {
    return Planes::floats(rows, round_up(conv.inputs, side));
  }
  static Index floats(const Convolution& conv, Index rows) {
    return input_floats(conv, rows) + Planes::floats(rows, conv.outputs);
  }

  // Fills the rows from `row` with tiles [first, last).
  void read(Index first, Index last, Index row) const {
    const Tiles tiles{conv.batch, conv.height, conv.width};
    tiles.read_inputs(x, conv.inputs, first, last, inputs.from_row(row));
    tiles.read_gradients(dy, conv.outputs, first, last, gradients.from_row(row));
  }

  // Sums `count` tiles into `sums`, for `rows` inputs from `top` and `span` outputs from `left`.
  void sum(Index count, Index top, Index rows, Index left, Index span, const Planes& sums,
           bool accumulate) const {
    for (int plane = 0; plane < planes; ++plane) {
      for (Index row = 0; row < rows; row += side) {
        Backlog next_inputs(span / panel);
        const float* next_band = row + side < rows ? inputs.at(plane, 0, top + row + side)
                                                   : inputs.at(plane + 1, 0, top);
        next_inputs.add({const_cast<float*>(next_band)}, 0, count * side);
        for (Index column = 0; column < span; column += panel) {
          const float* next = column + panel < span ? gradients.at(plane, 0, left + column + panel)
                                                    : gradients.at(plane + 1, 0, left);
          multiply({inputs.at(plane, 0, top + row), 1, side}, gradients.at(plane, 0, left + column),
                   std::min(side, rows - row), count, sums.at(plane, row, column), panel,
                   accumulate, {next, count * panel_bytes}, next_inputs.take());
        }
      }
    }
  }

  const Convolution& conv;
  Array x, dy;
  Planes inputs, gradients;
};

// Brings sums back to 3 x 3, and calls write(row, column, tap, value) with each vector.
template <class Write>
void to_taps(const Planes sums, Index rows, Index span, const Write& write) {
  for (Index column = 0; column < span; column += lanes) {
    for (Index row = 0; row < rows; ++row) {
      const float* from = sums.at(0, row, column);
      transform<WeightGradientTransform>(
          [&](int i, int j) FUSED_INLINE { return load(from + (6 * i + j) * sums.plane_step); },
          [&](int i, int j, Vec value) FUSED_INLINE { write(row, column, 3 * i + j, value); });
    }
  }
}

// For few channels: a task sums its share of the tiles alone, since handing them from one core's
// cache to another's would cost as much as the products. The shares are then added in order.
void sum_by_shares(const Convolution& conv, Index tiles, Array x, Array dy, const Filter& dw) {
  const Index depth = conv.inputs, columns = conv.outputs, size = 9 * depth * columns;
  const Index shares = std::min<Index>(2 * divide_up(tiles, 256), std::max(8, thread_count()));
  const Index share = divide_up(tiles, shares), rows = divide_up(share, divide_up(share, 64));
  const Floats parts(shares * size);  // [shares][columns / lanes][depth][9][lanes]
  auto place = [=](Index row, Index column, int tap) {
    return column * depth * 9 + (row * 9 + tap) * lanes;
  };
  const Scratch scratch(Block::floats(conv, rows) + Planes::floats(depth, columns));
  parallel_ranges(tiles, share, [&](Index begin, Index end) {
    const Block block(conv, x, dy, rows, scratch.mine());
    const Planes sums =
        Planes::in_bands(scratch.mine() + Block::floats(conv, rows), depth, columns);
    for (Index first = begin; first < end; first += rows) {
      const Index count = std::min(rows, end - first);
      block.read(first, first + count, 0);
      block.sum(count, 0, depth, 0, columns, sums, first > begin);
    }
    float* part = parts.floats() + begin / share * size;
    to_taps(sums, depth, columns, [=](Index row, Index column, int tap, Vec value) FUSED_INLINE {
      store(part + place(row, column, tap), value);
    });
  });
  parallel_ranges(columns, lanes, [&](Index column, Index) {
    for (Index row = 0; row < depth; ++row) {
      for (int tap = 0; tap < 9; ++tap) {
        Vec total{};
        for (Index i = 0; i < divide_up(tiles, share); ++i) {
          total += load(parts.floats() + i * size + place(row, column, tap));
        }
        dw.store(row, column, tap, total);
      }
    }
  });
}

// For many channels: all threads read one block of tiles, and a task adds it to one piece of dw.
void sum_by_pieces(const Convolution& conv, Index tiles, Array x, Array dy, const Filter& dw) {
  const Index rows = divide_up(tiles, divide_up(tiles, 128)),
              across = divide_up(conv.outputs, side);
  const Floats room(Block::floats(conv, rows));
  const Block block(conv, x, dy, rows, room.floats());
  const Scratch scratch(Planes::floats(side, side));
  for (Index start = 0; start < tiles; start += rows) {
    const Index count = std::min(rows, tiles - start);
    parallel_ranges(
        count, 8, [&](Index first, Index last) { block.read(start + first, start + last, first); });
    parallel_for(divide_up(conv.inputs, side) * across, [&](Index task) {
      const Index top = task / across * side, height = std::min(side, conv.inputs - top);
      const Index left = task % across * side, span = std::min(side, conv.outputs - left);
      const Planes sums = Planes::in_bands(scratch.mine(), side, side);
      block.sum(count, top, height, left, span, sums, false);
      to_taps(sums, height, span, [=](Index row, Index column, int tap, Vec value) FUSED_INLINE {
        if (start) value += dw.load(top + row, left + column, tap);
        dw.store(top + row, left + column, tap, value);
      });
    });
  }
}

}  // namespace

void winograd_weight_gradient(const Convolution& conv, Array x, Array dy, float* dw) {
  const Index tiles = Tiles{conv.batch, conv.height, conv.width}.count();
  const auto sum = conv.inputs * conv.outputs <= 128 * 128 ? sum_by_shares : sum_by_pieces;
  sum(conv, tiles, x, dy, Filter(conv, dw, nullptr, false));
}

}  // namespace fused

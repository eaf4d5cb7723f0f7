// The weight gradient of a 3 x 3 convolution, by the transpose of Winograd's method.
#include "filter.h"
#include "winograd_tiles.h"

namespace fused {
namespace {

// Brings `rows` input channels from `top`, and a panel of outputs from `left`, back to 3 x 3.
void write_weight_gradient(const Planes sums, Index top, Index rows, Index left, const Filter& dw) {
  for (Index column = 0; column < panel; column += lanes) {
    for (Index channel = 0; channel < rows; ++channel) {
      const float* from = sums.at(0, channel, column);
      transform<WeightGradientTransform>(
          [&](int row, int across)
              FUSED_INLINE { return load(from + (6 * row + across) * sums.plane_step); },
          [&](int row, int across, Vec value)
              FUSED_INLINE { dw.store(top + channel, left + column, 3 * row + across, value); });
    }
  }
}

}  // namespace

// In each plane, dw = inputs transposed x gradients, summed over one block of tiles after another.
void winograd_weight_gradient(const Convolution& conv, Array x, Array dy, float* dw) {
  const Tiles tiles{conv.batch, conv.height, conv.width};
  const Filter filter(conv, dw, nullptr, false);
  const Index depth = conv.inputs, columns = conv.outputs;
  const Index blocks = divide_up(tiles.count(), 128), block = divide_up(tiles.count(), blocks);
  const Floats input_room(Planes::floats(block, depth)),
      gradient_room(Planes::floats(block, columns));
  const Planes inputs = Planes::in_rows(input_room.floats(), block, depth);
  const Planes gradients = Planes::in_panels(gradient_room.floats(), block, columns);
  auto read_block = [&](Index start) {
    const Index count = std::min(block, tiles.count() - start);
    parallel_ranges(count, 8, [&](Index first, Index last) {
      tiles.read_inputs(x, depth, start + first, start + last, inputs.from_row(first));
      tiles.read_gradients(dy, columns, start + first, start + last, gradients.from_row(first));
    });
    return count;
  };

  if (blocks == 1) {  // no sum outlives its task, so none need leave the cache
    constexpr Index piece = 16 * strip;
    const Index count = read_block(0), panels = columns / panel;
    const Scratch scratch(Planes::floats(piece, panel));
    parallel_for(divide_up(depth, piece) * panels, [&](Index task) {
      const Index top = task / panels * piece, rows = std::min(piece, depth - top);
      const Index left = task % panels * panel;
      const Planes sums = Planes::in_panels(scratch.mine(), piece, panel);
      for (int plane = 0; plane < planes; ++plane) {
        multiply({inputs.at(plane, 0, top), 1, inputs.row_step}, gradients.at(plane, 0, left), rows,
                 count, sums.at(plane, 0, 0), panel, false,
                 {gradients.at(plane + 1, 0, left), count * panel_bytes});
      }
      write_weight_gradient(sums, top, rows, left, filter);
    });
    return;
  }

  const Floats sum_room(Planes::floats(depth, columns));
  const Planes sums = Planes::in_panels(sum_room.floats(), depth, columns);
  for (Index start = 0; start < tiles.count(); start += block) {
    const Index count = read_block(start);
    parallel_for(planes, [&](Index plane) {
      Backlog next_inputs(columns / panel);
      next_inputs.add({inputs.at(plane + 1, 0, 0)}, 0, count * inputs.row_step);
      for (Index left = 0; left < columns; left += panel) {
        multiply({inputs.at(plane, 0, 0), 1, inputs.row_step}, gradients.at(plane, 0, left), depth,
                 count, sums.at(plane, 0, left), panel, start > 0,
                 {gradients.at(plane, 0, left + panel), count * panel_bytes}, next_inputs.take());
      }
    });
  }
  parallel_ranges(columns, panel, [&](Index left, Index) {
    write_weight_gradient(sums.from_column(left), 0, depth, left, filter);
  });
}

}  // namespace fused

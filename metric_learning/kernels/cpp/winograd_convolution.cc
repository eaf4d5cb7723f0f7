// 3 x 3 convolution with a quarter of the multiplications: a 4 x 4 tile of results takes 36 products
// for each pair of channels, in place of 144. Each of the 36 planes is one matrix product.
#include "filter.h"
#include "winograd_tiles.h"

namespace fused {
namespace {

constexpr Index float_bytes = sizeof(float);

// Transforms `span` columns of the weights, from `left`, into the columns of `out` from 0.
void transform_weights(const Filter& filter, Index left, Index span, const Planes out) {
  constexpr Index line = std::max(16, lanes);  // whole cache lines are written at a time
  for (Index begin = 0; begin < span; begin += line) {
    for (Index channel = 0; channel < filter.depth; ++channel) {
      for (Index column = begin; column < std::min(span, begin + line); column += lanes) {
        float* to = out.at(0, channel, column);
        transform<WeightTransform>(
            [&](int row, int across) FUSED_INLINE {
              const int tap = 3 * row + across;
              return filter.load(channel, left + column, filter.transposed ? 8 - tap : tap);
            },
            [&](int, int, Vec value) FUSED_INLINE {
              store(to, value);
              to += out.plane_step;
            });
      }
    }
  }
}

Planes from_column(const Planes& all, Index column) {
  return {all.at(0, 0, column), all.plane_step, all.row_step, all.panel_step};
}

// sums = inputs x weights in each plane, for `span` columns.
void multiply_planes(const Planes& inputs, const Planes& weights, Index rows, Index depth,
                     Index span, const Planes& sums) {
  for (int plane = 0; plane < planes; ++plane) {
    for (Index column = 0; column < span; column += panel) {
      const bool is_last = column + panel == span;
      const float* next = is_last ? weights.at(plane + 1, 0, 0) : weights.at(plane, 0, column + panel);
      for (Index from = 0; from < depth; from += panel_depth) {
        const Index length = std::min(panel_depth, depth - from);
        multiply({inputs.at(plane, 0, from), inputs.row_step, 1}, weights.at(plane, from, column),
                 rows, length, sums.at(plane, 0, column), sums.row_step, from > 0,
                 {next + from * panel, length * panel * float_bytes});
      }
    }
  }
}

std::shared_ptr<Buffer> pack(const Weights& weights, const Filter& filter) {
  const Index bytes = Planes::floats(filter.depth, filter.columns) * float_bytes;
  const char* layout = filter.transposed ? "winograd transposed" : "winograd";
  return packed_weights(weights, layout, bytes, [&](Buffer& packed) {
    const Planes all = Planes::in_panels(packed.floats(), filter.depth, filter.columns);
    parallel_ranges(filter.columns, panel, [&](Index left, Index) {
      transform_weights(filter, left, panel, from_column(all, left));
    });
  });
}

// For large maps: a task takes a few tiles all the way, and they never leave its cache.
void apply_by_tiles(const Tiles& tiles, Array map, const Weights& weights, const Filter& filter,
                    const Result& result) {
  const Index depth = filter.depth, columns = filter.columns;
  const auto packed = pack(weights, filter);
  const Planes all = Planes::in_panels(packed->floats(), depth, columns);
  const Index block = depth <= 64 ? 3 * strip : 6 * strip, span = std::min<Index>(columns, 128);
  const Scratch scratch(Planes::floats(block, depth) + Planes::floats(block, span));
  parallel_ranges(tiles.count(), block, [&](Index first, Index last) {
    const Planes inputs = Planes::in_rows(scratch.mine(), block, depth);
    const Planes sums = Planes::in_rows(inputs.data + Planes::floats(block, depth), block, span);
    tiles.read_inputs(map, depth, first, last, inputs);
    for (Index left = 0; left < columns; left += span) {
      const Index width = std::min(span, columns - left);
      multiply_planes(inputs, from_column(all, left), last - first, depth, width, sums);
      tiles.write_outputs(sums, first, last, left, width, columns, result);
    }
  });
}

// For small maps with many channels, where the weights are the larger side: a task takes one panel
// of them all the way.
void apply_by_panels(const Tiles& tiles, Array map, const Weights& weights, const Filter& filter,
                     const Result& result) {
  const Index depth = filter.depth, columns = filter.columns, rows = tiles.count();
  const auto packed = weights.constant ? pack(weights, filter) : nullptr;
  const Floats transformed(Planes::floats(rows, depth));
  const Planes inputs = Planes::in_rows(transformed.floats(), rows, depth);
  parallel_ranges(rows, 4, [&](Index first, Index last) {
    tiles.read_inputs(map, depth, first, last, inputs.from_row(first));
  });
  const Scratch scratch(Planes::floats(rows, panel) + Planes::floats(depth, panel));
  parallel_ranges(columns, panel, [&](Index left, Index) {
    const Planes sums = Planes::in_rows(scratch.mine(), rows, panel);
    const Planes own = packed
                           ? from_column(Planes::in_panels(packed->floats(), depth, columns), left)
                           : Planes::in_panels(sums.data + Planes::floats(rows, panel), depth, panel);
    if (!packed) transform_weights(filter, left, panel, own);
    multiply_planes(inputs, own, rows, depth, panel, sums);
    tiles.write_outputs(sums, 0, rows, left, panel, columns, result);
  });
}

template <bool transposed>
void apply(const Convolution& conv, Array map, const Weights& weights, const Result& result) {
  const Tiles tiles{conv.batch, conv.height, conv.width};
  const Filter filter(conv, weights.tensor.floats(), weights.scale, transposed);
  const bool few_tiles = 2 * tiles.count() <= filter.columns;
  (few_tiles ? apply_by_panels : apply_by_tiles)(tiles, map, weights, filter, result);
}

// Brings `rows` input channels from `top`, and a panel of outputs from `left`, back to 3 x 3.
void write_weight_gradient(const Planes sums, Index top, Index rows, Index left, const Filter& dw) {
  for (Index column = 0; column < panel; column += lanes) {
    for (Index channel = 0; channel < rows; ++channel) {
      const float* from = sums.at(0, channel, column);
      transform<WeightGradientTransform>(
          [&](int row, int across) FUSED_INLINE {
            return load(from + (6 * row + across) * sums.plane_step);
          },
          [&](int row, int across, Vec value) FUSED_INLINE {
            dw.store(top + channel, left + column, 3 * row + across, value);
          });
    }
  }
}

// In each plane, dw = inputs transposed x gradients, summed over one block of tiles after another.
void backward_weights(const Convolution& conv, Array x, Array dy, float* dw) {
  const Tiles tiles{conv.batch, conv.height, conv.width};
  const Filter filter(conv, dw, nullptr, false);
  const Index depth = conv.inputs, columns = conv.outputs;
  const Index blocks = divide_up(tiles.count(), 128), block = divide_up(tiles.count(), blocks);
  const Floats input_room(Planes::floats(block, depth)), gradient_room(Planes::floats(block, columns));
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
                 {gradients.at(plane + 1, 0, left), count * panel * float_bytes});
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
      for (Index left = 0; left < columns; left += panel) {
        multiply({inputs.at(plane, 0, 0), 1, inputs.row_step}, gradients.at(plane, 0, left), depth,
                 count, sums.at(plane, 0, left), panel, start > 0,
                 {gradients.at(plane, 0, left + panel), count * panel * float_bytes});
      }
    });
  }
  parallel_ranges(columns, panel, [&](Index left, Index) {
    write_weight_gradient(from_column(sums, left), 0, depth, left, filter);
  });
}

}  // namespace

const Method winograd{apply<false>, apply<true>, backward_weights};

}  // namespace fused

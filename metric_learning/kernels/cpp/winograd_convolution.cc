// 3 x 3 convolution with a quarter of the multiplications: a 4 x 4 tile of results takes 36
// products for each pair of channels, in place of 144. Each of the 36 planes is one matrix product.
#include "filter.h"
#include "winograd_tiles.h"

namespace fused {
namespace {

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

// sums = inputs x weights in each plane, for `span` columns. Without a backlog, the inputs are
// taken to lie beyond the cache, and are fetched a plane ahead.
void multiply_planes(const Planes& inputs, const Planes& weights, Index rows, Index depth,
                     Index span, const Planes& sums, Backlog* backlog = nullptr) {
  for (int plane = 0; plane < planes; ++plane) {
    Backlog next_inputs(span / panel * divide_up(depth, panel_depth));
    next_inputs.add({inputs.at(plane + 1, 0, 0)}, 0, rows * inputs.row_step);
    for (Index column = 0; column < span; column += panel) {
      const bool is_last = column + panel == span;
      const float* next =
          is_last ? weights.at(plane + 1, 0, 0) : weights.at(plane, 0, column + panel);
      for (Index from = 0; from < depth; from += panel_depth) {
        const Index length = std::min(panel_depth, depth - from);
        multiply({inputs.at(plane, 0, from), inputs.row_step, 1}, weights.at(plane, from, column),
                 rows, length, sums.at(plane, 0, column), sums.row_step, from > 0,
                 {next + from * panel, length * panel_bytes},
                 (backlog ? *backlog : next_inputs).take());
      }
    }
  }
}

std::shared_ptr<Buffer> pack(const Weights& weights, const Filter& filter) {
  const Index bytes = Planes::floats(filter.depth, filter.columns) * float_bytes;
  const char* layout = filter.transposed ? "winograd transposed" : "winograd";
  return packed_weights(weights, layout, bytes, [&](Buffer& packed) {
    const Planes all = Planes::in_bands(packed.floats(), filter.depth, filter.columns);
    parallel_ranges(filter.columns, panel, [&](Index left, Index) {
      transform_weights(filter, left, panel, all.from_column(left));
    });
  });
}

// For large maps: a task takes a few tiles all the way, and they never leave its cache.
void apply_by_tiles(const Tiles& tiles, Array map, const Buffer& packed, const Filter& filter,
                    const Result& result) {
  const Index depth = filter.depth, columns = filter.columns;
  const Planes all = Planes::in_bands(packed.floats(), depth, columns);
  const Index block = even_block(tiles.count(), depth <= 64 ? 3 * strip : 6 * strip);
  const Index span = std::min<Index>(columns, 128);
  const Scratch scratch(Planes::floats(block, depth) + Planes::floats(block, span));
  auto compute_block = [&](Index first, Index last, Index next_last) {
    Backlog backlog(planes * columns / panel * divide_up(depth, panel_depth));
    const Index top = tiles.row_start(first, false), bottom = tiles.row_start(last - 1, true);
    backlog.add(result.addend, top * columns, bottom * columns);
    backlog.add(result.array, top * columns, bottom * columns);
    backlog.add(map, bottom * depth, tiles.row_start(next_last - 1, true) * depth);
    const Planes inputs = Planes::in_rows(scratch.mine(), block, depth);
    const Planes sums = Planes::in_rows(inputs.data + Planes::floats(block, depth), block, span);
    tiles.read_inputs(map, depth, first, last, inputs);
    for (Index left = 0; left < columns; left += span) {
      const Index width = std::min(span, columns - left);
      multiply_planes(inputs, all.from_column(left), last - first, depth, width, sums,
                      depth <= 64 ? &backlog : nullptr);
      tiles.write_outputs(sums, first, last, left, width, columns, result);
    }
  };
  const Index grain = block * blocks_per_task(divide_up(tiles.count(), block));
  parallel_ranges(tiles.count(), grain, [&](Index first, Index end) {
    for (; first < end; first += block) {
      compute_block(first, std::min(end, first + block), std::min(end, first + 2 * block));
    }
  });
}

// Where the weights are the larger side: a task takes one panel of them all the way. Unless they
// come `packed`, it transforms them too, and they never leave the cache.
void apply_by_panels(const Tiles& tiles, Array map, const Buffer* packed, const Filter& filter,
                     const Result& result) {
  const Index depth = filter.depth, columns = filter.columns;
  const Index block = divide_up(tiles.count(), divide_up(tiles.count(), 192));
  const Floats transformed(Planes::floats(block, depth));
  const Planes inputs = Planes::in_rows(transformed.floats(), block, depth);
  const Scratch scratch(Planes::floats(block, panel) + Planes::floats(depth, panel));
  for (Index start = 0; start < tiles.count(); start += block) {
    const Index rows = std::min(block, tiles.count() - start);
    parallel_ranges(rows, 4, [&](Index first, Index last) {
      tiles.read_inputs(map, depth, start + first, start + last, inputs.from_row(first));
    });
    parallel_ranges(columns, panel, [&](Index left, Index) {
      const Planes sums = Planes::in_rows(scratch.mine(), block, panel);
      Planes own = Planes::in_bands(sums.data + Planes::floats(block, panel), depth, panel);
      if (packed) {
        own = Planes::in_bands(packed->floats(), depth, columns).from_column(left);
      } else {
        transform_weights(filter, left, panel, own);
      }
      multiply_planes(inputs, own, rows, depth, panel, sums);
      tiles.write_outputs(sums, start, start + rows, left, panel, columns, result);
    });
  }
}

template <bool transposed>
void apply(const Convolution& conv, Array map, const Weights& weights, const Result& result) {
  const Tiles tiles{conv.batch, conv.height, conv.width};
  const Filter filter(conv, weights.tensor.floats(), weights.scale, transposed);
  // Transformed, 512 x 512 channels take 38 MB, and reading those back saves next to nothing.
  const bool is_wide = conv.inputs * conv.outputs > 256 * 256;
  if (!is_wide && 2 * tiles.count() > filter.columns) {
    apply_by_tiles(tiles, map, *pack(weights, filter), filter, result);
  } else {
    const auto packed = weights.constant && !is_wide ? pack(weights, filter) : nullptr;
    apply_by_panels(tiles, map, packed.get(), filter, result);
  }
}

}  // namespace

const Method winograd{apply<false>, apply<true>, winograd_weight_gradient};

}  // namespace fused

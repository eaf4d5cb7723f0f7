// Convolution as a product of patches and weights. Patches are copied a block at a time, into
// cache.
#include <numeric>

#include "filter.h"
#include "multiply.h"
#include "patches.h"

namespace fused {
namespace {

constexpr Index block_columns = 256;

// The length of the fewest equal pieces of `size` that are at most `limit`, in whole `unit`s.
Index even_piece(Index size, Index limit, Index unit) {
  return size ? round_up(divide_up(size, divide_up(size, limit)), unit) : unit;
}

// The pixels that the patches' results go to: every `step`th of a map, from (top, left).
struct Targets {
  Index height, width, step = 1, top = 0, left = 0;

  Index pixel(const Place& at) const {
    return (at.image * height + at.row * step + top) * width + at.column * step + left;
  }
};

// [panels][taps][depth][panel]
void pack(const Filter& filter, const std::vector<int>& taps, float* packed) {
  parallel_for(filter.columns / panel, [&](Index task) {
    float* out = packed + task * taps.size() * filter.depth * panel;
    for (int column = 0; column < panel; column += lanes) {
      for (Index channel = 0; channel < filter.depth; ++channel) {
        for (size_t i = 0; i < taps.size(); ++i) {
          store(out + (i * filter.depth + channel) * panel + column,
                filter.load(channel, task * panel + column, taps[i]));
        }
      }
    }
  });
}

void apply(const Patches& patches, const Weights& weights, const Filter& filter,
           const std::vector<int>& taps, const Targets& targets, const Result& result) {
  const Index depth = patches.depth(), columns = filter.columns;
  std::string layout = filter.transposed ? "direct transposed" : "direct";
  for (int tap : taps) layout += " " + std::to_string(tap);
  const auto packed = packed_weights(weights, layout, depth * columns * sizeof(float),
                                     [&](Buffer& out) { pack(filter, taps, out.floats()); });
  const Index piece = even_piece(depth, panel_depth, lanes), patch_step = padded(piece);
  const Index span = even_piece(columns, 2 * block_columns, panel), sum_step = padded(span);
  const Index spans = divide_up(columns, span);
  const Index block_rows = even_block(patches.count(), 16 * strip);
  const Scratch scratch(block_rows * (patch_step + sum_step));
  auto compute_block = [&](Index first, Index left, bool has_next) {
    const Index rows = std::min(block_rows, patches.count() - first), last = first + rows - 1;
    const Index width = std::min(span, columns - left);
    Backlog backlog(divide_up(depth, piece) * width / panel);
    if (spans == 1 && targets.step == 1) {
      backlog.add(result.addend, first * columns, (last + 1) * columns);
      backlog.add(result.array, first * columns, (last + 1) * columns);
    }
    if (has_next && depth && left + width == columns) {
      const Index next_last = std::min(last + block_rows, patches.count() - 1);
      backlog.add(patches.map, patches.reach(last), patches.reach(next_last));
    }
    float *block = scratch.mine(), *sums = block + block_rows * patch_step;
    if (!depth) std::fill_n(sums, rows * sum_step, 0.0f);
    for (Index from = 0; from < depth; from += piece) {
      const Index length = std::min(piece, depth - from);
      patches.copy(first, rows, from, from + length, block, patch_step);
      const float* right = packed->floats() + left * depth + from * panel;
      for (Index column = 0; column < width; column += panel) {
        const float* here = right + column * depth;
        const float* next = column + panel < width ? here + panel * depth : right + piece * panel;
        multiply({block, patch_step, 1}, here, rows, length, sums + column, sum_step, from > 0,
                 {next, length * panel_bytes}, backlog.take());
      }
    }
    const Result out = result;
    Place at = patches.place(first);
    for (Index row = 0; row < rows; ++row, at.advance()) {
      const Index start = targets.pixel(at) * columns + left;
      for (Index i = 0; i < width; i += lanes) {
        out.write(start + i, left + i, load(sums + row * sum_step + i));
      }
    }
  };
  const Index blocks = divide_up(patches.count(), block_rows) * spans;
  parallel_ranges(blocks, blocks_per_task(blocks), [&](Index first, Index last) {
    for (Index i = first; i < last; ++i) {
      compute_block(i / spans * block_rows, i % spans * span, i + 1 < last);
    }
  });
}

void forward(const Convolution& conv, Array x, const Weights& weights, const Result& y) {
  std::vector<int> taps(conv.size * conv.size);
  std::iota(taps.begin(), taps.end(), 0);
  apply(patches_of(conv, x), weights, Filter(conv, weights.tensor.floats(), weights.scale, false),
        taps, {conv.out_height(), conv.out_width()}, y);
}

// Along one direction, the input pixels at `phase` modulo the stride are reached by the same taps.
// Their gradient is a convolution of dy with those taps alone, last first.
struct Phase {
  Phase(const Convolution& conv, Index pixels, Index out_pixels, int phase) {
    for (int tap = conv.size - 1; tap >= 0; --tap) {
      if ((phase + conv.padding - tap) % conv.stride == 0) taps.push_back(tap);
    }
    slide = {out_pixels, divide_up(pixels - phase, conv.stride), Index(taps.size()), 1,
             taps.empty() ? 0 : (phase + conv.padding - taps[0]) / conv.stride};
  }

  std::vector<int> taps;
  Slide slide;
};

void backward_data(const Convolution& conv, Array dy, const Weights& weights, const Result& dx) {
  const Filter filter(conv, weights.tensor.floats(), weights.scale, true);
  for (int top = 0; top < conv.stride; ++top) {
    for (int left = 0; left < conv.stride; ++left) {
      const Phase down(conv, conv.height, conv.out_height(), top);
      const Phase across(conv, conv.width, conv.out_width(), left);
      std::vector<int> taps;
      for (int row : down.taps) {
        for (int column : across.taps) taps.push_back(row * conv.size + column);
      }
      apply({dy, conv.batch, conv.outputs, down.slide, across.slide}, weights, filter, taps,
            {conv.height, conv.width, conv.stride, top, left}, dx);
    }
  }
}

// dw = patches transposed x dy. A task sums one block of dw over one share of the pixels; the
// shares are then added in order.
void backward_weights(const Convolution& conv, Array x, Array dy, float* dw) {
  constexpr Index chunk = 128;
  const Patches patches = patches_of(conv, x);
  const Index depth = patches.depth(), columns = conv.outputs, pixels = patches.count();
  const Index piece = even_piece(depth, 264, 4 * strip), patch_step = padded(piece);
  const Index span = even_piece(columns, block_columns, panel), spans = divide_up(columns, span);
  const Index blocks = divide_up(depth, piece) * spans;
  const Index tasks_wanted = std::max(16, 2 * thread_count());
  const Index share = round_up(divide_up(pixels, divide_up(tasks_wanted, blocks)), chunk);
  const Index shares = divide_up(pixels, share);
  const Floats sums(shares * depth * columns);  // [shares][panels][depth][panel]
  const Scratch scratch(chunk * (patch_step + span));
  parallel_for(shares * blocks, [&](Index task) {
    const Index begin = task / blocks * share, end = std::min(pixels, begin + share);
    const Index from = task % blocks / spans * piece, length = std::min(piece, depth - from);
    const Index left = task % spans * span, width = std::min(span, columns - left);
    float *block = scratch.mine(), *panels = block + chunk * patch_step;
    float* out = sums.floats() + (task / blocks * columns + left) * depth + from * panel;
    const Array gradient = dy;
    for (Index first = begin; first < end; first += chunk) {
      const Index rows = std::min(chunk, end - first);
      patches.copy(first, rows, from, from + length, block, patch_step);
      for (Index row = 0; row < rows; ++row) {
        for (Index i = 0; i < width; i += lanes) {
          store(panels + (i / panel * chunk + row) * panel + i % panel,
                gradient.load((first + row) * columns + left + i));
        }
      }
      // The next chunk is fetched whole, which pays only if this task reads most of it.
      const Index next = first + rows, next_end = std::min(end, next + chunk);
      Backlog backlog(width / panel);
      if (spans == 1) backlog.add(dy, next * columns, next_end * columns);
      if (piece >= conv.inputs)
        backlog.add(x, patches.reach(next - 1), patches.reach(next_end - 1));
      for (Index column = 0; column < width; column += panel) {
        const Upcoming next_panel{panels + (column + panel) * chunk, rows * panel_bytes};
        multiply({block, 1, patch_step}, panels + column * chunk, length, rows,
                 out + column * depth, panel, first > begin, next_panel, backlog.take());
      }
    }
  });
  const Filter filter(conv, dw, nullptr, false);
  parallel_for(columns / lanes, [&](Index task) {
    const Index column = task * lanes;
    const float* parts = sums.floats() + column / panel * panel * depth + column % panel;
    for (Index channel = 0; channel < conv.inputs; ++channel) {
      for (int tap = 0; tap < conv.size * conv.size; ++tap) {
        const float* part = parts + (tap * conv.inputs + channel) * panel;
        Vec total{};
        for (Index i = 0; i < shares; ++i) total += load(part + i * columns * depth);
        filter.store(channel, column, tap, total);
      }
    }
  });
}

}  // namespace

const Method direct{forward, backward_data, backward_weights};

}  // namespace fused

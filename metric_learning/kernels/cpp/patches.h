// A map seen as a matrix with one row for each place of a sliding window.
#pragma once

#include "convolution.h"

namespace fused {

// One direction of the window: place i covers `taps` pixels from `first + i * stride`.
struct Slide {
  Index pixels, places, taps, stride, first;
};

// Counts through the places of a batch without dividing.
struct Place {
  Place(Index index, Index rows, Index columns)
      : image(index / (rows * columns)),
        row(index / columns % rows),
        column(index % columns),
        rows(rows),
        columns(columns) {}

  FUSED_INLINE void advance() {
    if (++column < columns) return;
    column = 0;
    if (++row < rows) return;
    row = 0;
    ++image;
  }

  Index image, row, column, rows, columns;
};

struct Patches {
  Array map;
  Index batch, channels;
  Slide down, across;

  Index count() const { return batch * down.places * across.places; }
  Index depth() const { return down.taps * across.taps * channels; }
  Place place(Index index) const { return {index, down.places, across.places}; }

  // Where in the map the last line of a patch ends.
  Index reach(Index patch) const {
    const Place at = place(patch);
    const Index row = std::min(at.row * down.stride + down.first + down.taps, down.pixels) - 1;
    const Index end =
        std::min(at.column * across.stride + across.first + across.taps, across.pixels);
    return ((at.image * down.pixels + row) * across.pixels + end) * channels;
  }

  // Copies numbers [from, to) of `rows` patches as float32, with zeros outside the map. It may
  // write up to a vector past the end of a row.
  void copy(Index first, Index rows, Index from, Index to, float* out, Index out_step) const;
};

inline Patches patches_of(const Convolution& conv, Array x) {
  return {x,
          conv.batch,
          conv.inputs,
          {conv.height, conv.out_height(), conv.size, conv.stride, -conv.padding},
          {conv.width, conv.out_width(), conv.size, conv.stride, -conv.padding}};
}

}  // namespace fused

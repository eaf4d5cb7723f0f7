#include "patches.h"

namespace fused {

void Patches::copy(Index first, Index rows, Index from, Index to, float* out,
                   Index out_step) const {
  const Array source = map;
  // One row of the window is one run of numbers in the map.
  const Index run = across.taps * channels, line = across.pixels * channels;
  const Index size = batch * down.pixels * line;
  const Index first_tap = from / run, last_tap = divide_up(to, run);
  Place at = place(first);
  for (Index row = 0; row < rows; ++row, at.advance(), out += out_step) {
    const Index top = at.row * down.stride + down.first;
    const Index left = (at.column * across.stride + across.first) * channels;
    for (Index tap = first_tap; tap < last_tap; ++tap) {
      const Index begin = std::max<Index>(from - tap * run, 0), end = std::min(to - tap * run, run);
      const bool inside = top + tap >= 0 && top + tap < down.pixels;
      const Index low = inside ? std::clamp(-left, begin, end) : end;
      const Index high = std::clamp(line - left, low, end);
      const Index start = (at.image * down.pixels + top + tap) * line + left;
      float* target = out + (tap * run - from);
      for (Index i = begin; i < low; i += lanes) store(target + i, Vec{});
      if (start + high + lanes <= size) {
        for (Index i = low; i < high; i += lanes) store(target + i, source.load(start + i));
      } else {
        for (Index i = low; i < high; i += lanes) {
          store(target + i, source.load(start + i, std::min<Index>(lanes, high - i)));
        }
      }
      for (Index i = high; i < end; i += lanes) store(target + i, Vec{});
    }
  }
}

}  // namespace fused

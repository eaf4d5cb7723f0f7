// y = images * scale + shift for each channel, from uint8 to float32. Grey fills every channel.
#include <stdexcept>

#include "operator.h"
#include "parallel.h"

namespace fused {
namespace {

std::vector<Shape> shapes(const Call& call) {
  Shape shape = call["images"].shape;
  const Index channels = call["scale"].size();
  if (shape.back() != 1 && shape.back() != channels) {
    throw std::invalid_argument("the images have another number of channels than the model");
  }
  shape.back() = channels;
  return {shape};
}

void forward(const Call& call) {
  const Index given = call["images"].shape.back(), channels = call["scale"].size();
  const uint8_t* images = call["images"].bytes();
  const float *scale = call["scale"].floats(), *shift = call["shift"].floats();
  float* y = call["y"].floats();
  parallel_ranges(call["y"].size() / channels, rows_per_task(channels),
                  [=](Index first, Index last) {
                    for (Index c = 0; c < channels; ++c) {
                      const uint8_t* source = images + (given == 1 ? 0 : c);
                      const float factor = scale[c], offset = shift[c];
                      for (Index i = first; i < last; ++i)
                        y[i * channels + c] = source[i * given] * factor + offset;
                    }
                  });
}

const Operator normalize_images(
    "normalize_images", {{"images", "scale", "shift"}, {{"y", "float32"}}, shapes, forward});

}  // namespace
}  // namespace fused

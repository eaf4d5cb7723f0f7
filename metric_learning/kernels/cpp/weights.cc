#include "weights.h"

#include <map>
#include <mutex>

namespace fused {
namespace {

struct Copies {
  std::weak_ptr<void> owner;  // a freed tensor's address may be given to another
  std::map<std::string, std::shared_ptr<Buffer>> by_layout;
};

std::mutex mutex;
std::map<const void*, Copies> kept;

void forget_freed_tensors() {
  for (auto each = kept.begin(); each != kept.end();) {
    each = each->second.owner.expired() ? kept.erase(each) : std::next(each);
  }
}

}  // namespace

std::shared_ptr<Buffer> packed_weights(const Weights& weights, const std::string& layout,
                                       size_t bytes, const std::function<void(Buffer&)>& pack) {
  auto make = [&] {
    auto copy = std::make_shared<Buffer>(bytes);
    pack(*copy);
    return copy;
  };
  if (!weights.constant) return make();
  const std::lock_guard<std::mutex> lock(mutex);
  const auto known = kept.find(weights.tensor.data);
  if (known == kept.end() || known->second.owner.expired()) forget_freed_tensors();
  Copies& copies = kept[weights.tensor.data];
  copies.owner = weights.tensor.owner;
  auto& copy = copies.by_layout[weights.scale ? layout + " scaled" : layout];
  if (!copy) copy = make();
  return copy;
}

void forget_packed_weights(const Tensor& tensor) {
  const std::lock_guard<std::mutex> lock(mutex);
  kept.erase(tensor.data);
}

extern "C" void fused_forget_weights() {
  const std::lock_guard<std::mutex> lock(mutex);
  kept.clear();
}

}  // namespace fused

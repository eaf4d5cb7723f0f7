#include "memory.h"

#include <sys/mman.h>

#include <map>
#include <mutex>
#include <new>

namespace fused {
namespace {

// First fit from the lowest address, so the pages ever touched stay close to the peak in use.
class Arena {
 public:
  char* take(size_t bytes) {
    const std::lock_guard<std::mutex> lock(mutex_);
    auto fits = [&](const auto& gap) { return gap.second >= bytes; };
    auto gap = std::find_if(gaps_.begin(), gaps_.end(), fits);
    if (gap == gaps_.end()) gap = grow(bytes);
    const auto [start, size] = *gap;
    gaps_.erase(gap);
    if (size > bytes) gaps_.emplace(Place{start.first, start.second + bytes}, size - bytes);
    return start.second;
  }

  void give_back(char* start, size_t bytes) {
    const std::lock_guard<std::mutex> lock(mutex_);
    const int slab = std::prev(slabs_.upper_bound(start))->second;
    const auto gap = gaps_.emplace(Place{slab, start}, bytes).first;
    join_with_next(gap);
    if (gap != gaps_.begin()) join_with_next(std::prev(gap));
  }

 private:
  using Place = std::pair<int, char*>;  // older slabs come first, wherever they were mapped
  using Gaps = std::map<Place, size_t>;

  Gaps::iterator grow(size_t bytes) {
    const size_t size = round_up(bytes, 1 << 30);  // address space; pages come when touched
    void* slab = mmap(nullptr, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (slab == MAP_FAILED) throw std::bad_alloc();
    madvise(slab, size, MADV_HUGEPAGE);
    const Place place{int(slabs_.size()), static_cast<char*>(slab)};
    slabs_.emplace(place.second, place.first);
    return gaps_.emplace(place, size).first;
  }

  void join_with_next(Gaps::iterator gap) {
    const auto next = std::next(gap);
    const Place end{gap->first.first, gap->first.second + gap->second};
    if (next == gaps_.end() || next->first != end) return;
    gap->second += next->second;
    gaps_.erase(next);
  }

  std::mutex mutex_;
  std::map<char*, int> slabs_;
  Gaps gaps_;
};

// Never destroyed: Paddle frees its last tensors after our statics have gone.
Arena& arena() {
  static Arena* const instance = new Arena;
  return *instance;
}

}  // namespace

Buffer::Buffer(size_t bytes) : bytes_(round_up(bytes + 1, 64)), data_(arena().take(bytes_)) {}

Buffer::~Buffer() { arena().give_back(data_, bytes_); }

}  // namespace fused

// Work for all the cores. Tasks go to whichever thread is free, so one that shares its core with
// the reader holds up nobody. No result may depend on which thread ran a task.
#pragma once

#include <omp.h>

#include <algorithm>
#include <atomic>

#include "simd.h"

namespace fused {

inline int thread_count() { return omp_get_max_threads(); }

// Calls work(task) for each task in [0, count). `work` must not throw.
template <class Work>
void parallel_for(Index count, const Work& work) {
  constexpr unsigned flush_denormals = 0x8040;  // they cost a hundred cycles on some CPUs
  std::atomic<Index> next{0};
#pragma omp parallel if (count > 1)
  {
    const unsigned mode = _mm_getcsr();
    _mm_setcsr(mode | flush_denormals);
    for (Index task; (task = next++) < count;) work(task);
    _mm_setcsr(mode);
  }
}

// Calls work(first, last) on pieces of [0, count) that are `grain` long.
template <class Work>
void parallel_ranges(Index count, Index grain, const Work& work) {
  parallel_for(divide_up(count, grain),
               [&](Index task) { work(task * grain, std::min(count, (task + 1) * grain)); });
}

// The length of equal blocks of `count`, at most `limit`, that the threads can share evenly. Only
// for work whose results do not depend on the blocks.
inline Index even_block(Index count, Index limit) {
  const Index blocks = round_up(std::max<Index>(1, divide_up(count, limit)), thread_count());
  return std::max(divide_up(count, blocks), limit / 4);
}

// A grain for `count` blocks that keeps neighbours together, yet leaves every thread several tasks.
inline Index blocks_per_task(Index count) {
  return std::clamp<Index>(count / (16 * thread_count()), 1, 16);
}

// The rows, of `width` numbers each, that make a task worth handing out.
inline Index rows_per_task(Index width) { return divide_up(1 << 15, width); }

}  // namespace fused

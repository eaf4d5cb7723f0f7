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

// The rows, of `width` numbers each, that make a task worth handing out.
inline Index rows_per_task(Index width) { return divide_up(1 << 15, width); }

}  // namespace fused

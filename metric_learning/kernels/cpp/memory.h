// Memory for activations and scratch space. A step frees what the next one needs, so the pages are
// kept: asking the system for them again would cost a page fault each.
#pragma once

#include <cstddef>

#include "parallel.h"

namespace fused {

// Owns uninitialised memory, aligned to a cache line.
class Buffer {
 public:
  explicit Buffer(size_t bytes);
  ~Buffer();
  Buffer(const Buffer&) = delete;
  Buffer& operator=(const Buffer&) = delete;

  void* data() const { return data_; }
  float* floats() const { return reinterpret_cast<float*>(data_); }

 private:
  size_t bytes_;
  char* data_;
};

struct Floats : Buffer {
  explicit Floats(Index count) : Buffer(count * sizeof(float)) {}
};

// `count` floats for each thread of a parallel_for.
class Scratch {
 public:
  explicit Scratch(Index count) : step_(round_up(count, 32)), all_(step_ * thread_count()) {}
  float* mine() const { return all_.floats() + step_ * omp_get_thread_num(); }

 private:
  Index step_;
  Floats all_;
};

}  // namespace fused

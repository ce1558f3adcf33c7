// Workloads for any allocator with `take(bytes)` and `give(memory, bytes)`.
#pragma once

#include <algorithm>
#include <cmath>
#include <random>
#include <vector>

#include "harness.hpp"

namespace bench {

inline constexpr std::size_t churn_blocks = 10000;

/// Log-uniform from 256 B to 4 MiB.
inline std::size_t churn_size(std::mt19937& random) {
  return static_cast<std::size_t>(std::exp2(std::uniform_real_distribution<double>(8, 22)(random)));
}

template <class Allocator>
void run_pair(benchmark::State& state, const Allocator& allocator) {
  repeat(state, [&] { allocator.give(allocator.take(mib), mib); });
}

/// Frees a random block and allocates another. `inspect` is called with all blocks still live, and the peak
/// of the bytes asked for.
template <class Allocator>
void run_churn(benchmark::State& state, const Allocator& allocator,
               const std::function<void(std::size_t peak)>& inspect = {}) {
  struct Step {
    std::size_t block;
    std::size_t bytes;
  };
  constexpr std::size_t warm_up = 3 * churn_blocks;
  std::mt19937 random(1);
  std::vector<Step> steps(warm_up + static_cast<std::size_t>(state.max_iterations));
  for (std::size_t i = 0; i < steps.size(); ++i)
    steps[i] = {i < churn_blocks ? i : random() % churn_blocks, churn_size(random)};

  std::vector<std::pair<void*, std::size_t>> live(churn_blocks);
  std::size_t total = 0;
  std::size_t peak = 0;
  auto next = steps.begin();
  const auto step = [&] {
    auto& [memory, bytes] = live[next->block];
    if (memory != nullptr) allocator.give(memory, bytes);
    total += next->bytes - bytes;
    peak = std::max(peak, total);
    bytes = next++->bytes;
    memory = allocator.take(bytes);
  };
  for (std::size_t i = 0; i < warm_up; ++i) step();
  while (state.KeepRunning()) step();
  if (inspect) inspect(peak);
  for (const auto& [memory, bytes] : live) allocator.give(memory, bytes);
}

struct Twinmem {
  twinmem::Stream stream;
  twinmem::AllocKind kind = twinmem::AllocKind::Device;

  void* take(std::size_t bytes) const {
    return manager().allocate<std::byte>(bytes, {.kind = kind, .stream = stream});
  }
  void give(void* memory, std::size_t /*bytes*/) const { manager().release(memory, stream); }
};

// rmm.cpp
void rmm_pair(benchmark::State& state);
void rmm_churn(benchmark::State& state);

}  // namespace bench

// Runs twinmem and its baselines in turn, several times over, and prints the ratios of their median times.
#pragma once

#include <benchmark/benchmark.h>
#include <cuda_runtime_api.h>

#include <cstddef>
#include <cstdint>
#include <functional>
#include <memory>
#include <string>
#include <vector>

#include <twinmem/twinmem.hpp>

namespace bench {

inline constexpr std::size_t kib = 1024;
inline constexpr std::size_t mib = 1024 * kib;

inline twinmem::MemoryManager& manager() { return twinmem::MemoryManager::instance(); }

void check(cudaError_t status);

/// Memory straight from CUDA, for the baselines.
using RawMemory = std::unique_ptr<std::byte, cudaError_t (*)(void*)>;
RawMemory raw_device(std::size_t bytes);
RawMemory raw_pinned(std::size_t bytes);

struct Contender {
  std::string name;
  std::function<void(benchmark::State&)> run;
  std::string target = {};  ///< for a baseline: what its ratio should be
};

struct Contest {
  std::string work;
  std::int64_t iterations;            ///< fixed, so that ranks stay in step
  std::vector<Contender> contenders;  ///< each is compared with the first
  double operations = 1;              ///< in one iteration
  int rounds = 21;
};

void add(const Contest& contest);

/// Times `work` after one untimed call.
template <class Work>
void repeat(benchmark::State& state, const Work& work) {
  work();
  while (state.KeepRunning()) work();
}

/// Gives `work` each position from 0, on a thread with a CPU of its own.
void on_bound_threads(std::size_t count, const std::function<void(std::size_t)>& work);

/// Takes Google Benchmark's flags. Only a `vocal` process prints.
int run(int argc, char** argv, const std::function<void()>& add_contests, bool vocal = true);

void add_allocation_contests();
void add_lookup_contests();
void add_sort_contest();
void add_temporary_contests();
void add_tracking_contests();
void add_transfer_contests();

}  // namespace bench

#include "harness.hpp"

#include <fmt/core.h>
#include <sched.h>

#include <algorithm>
#include <map>
#include <stdexcept>
#include <thread>

namespace bench {
namespace {

std::vector<Contest>& contests() {
  static std::vector<Contest> all;
  return all;
}

std::string name_of(const Contest& contest, const Contender& contender) {
  return contest.work + "/" + contender.name;
}

std::string format_bytes(double seconds) {
  if (seconds < 1e-6) return fmt::format("{:.1f} ns", seconds * 1e9);
  return seconds < 1e-3 ? fmt::format("{:.4g} µs", seconds * 1e6) : fmt::format("{:.4g} ms", seconds * 1e3);
}

/// Left alone, the scheduler can keep new threads on one CPU for much of a short run.
void bind_to_cpu(std::size_t position) {
  cpu_set_t allowed = {};
  sched_getaffinity(0, sizeof allowed, &allowed);
  position %= static_cast<std::size_t>(CPU_COUNT(&allowed));
  for (std::size_t cpu = 0; cpu < CPU_SETSIZE; ++cpu) {
    if (CPU_ISSET(cpu, &allowed) && position-- != 0) CPU_CLR(cpu, &allowed);
  }
  sched_setaffinity(0, sizeof allowed, &allowed);
}

class Ratios final : public benchmark::BenchmarkReporter {
 public:
  bool ReportContext(const Context& /*context*/) override { return true; }

  void ReportRuns(const std::vector<Run>& runs) override {
    for (const Run& run : runs) {
      seconds_[run.run_name.function_name].push_back(run.real_accumulated_time /
                                                     static_cast<double>(run.iterations));
      for (const auto& [name, counter] : run.counters)
        figures_[name] = std::max(figures_[name], counter.value);
    }
  }

  void print() {
    fmt::print("| Work | Time | Baseline | Its time | Speed ratio | Target |\n|---|---|---|---|---|---|\n");
    for (const Contest& contest : contests()) {
      const double ours = median(contest, contest.contenders.front());
      for (const Contender& baseline : std::span(contest.contenders).subspan(1)) {
        const double theirs = median(contest, baseline);
        if (ours == 0 || theirs == 0) continue;
        fmt::print("| {} | {} | {} | {} | {:.3g} | {} |\n", contest.work, format_bytes(ours), baseline.name,
                   format_bytes(theirs), theirs / ours, baseline.target);
      }
    }
    for (const auto& [name, value] : figures_) fmt::print("\n{}: {:.4g}\n", name, value);
  }

 private:
  double median(const Contest& contest, const Contender& contender) {
    std::vector<double>& times = seconds_[name_of(contest, contender)];
    std::ranges::sort(times);
    return times.empty() ? 0 : times[times.size() / 2] / contest.operations;
  }

  std::map<std::string, std::vector<double>> seconds_;
  std::map<std::string, double> figures_;
};

}  // namespace

void check(cudaError_t status) {
  if (status != cudaSuccess) throw std::runtime_error(cudaGetErrorString(status));
}

RawMemory raw_device(std::size_t bytes) {
  void* memory = nullptr;
  check(cudaMalloc(&memory, bytes));
  return {static_cast<std::byte*>(memory), cudaFree};
}

RawMemory raw_pinned(std::size_t bytes) {
  void* memory = nullptr;
  check(cudaHostAlloc(&memory, bytes, cudaHostAllocMapped));
  return {static_cast<std::byte*>(memory), cudaFreeHost};
}

void on_bound_threads(std::size_t count, const std::function<void(std::size_t)>& work) {
  std::vector<std::jthread> threads;
  while (threads.size() < count) {
    threads.emplace_back([&, position = threads.size()] {
      bind_to_cpu(position);
      work(position);
    });
  }
}

void add(const Contest& contest) {
  contests().push_back(contest);
  for (int round = 0; round < contest.rounds; ++round) {
    for (const Contender& contender : contest.contenders) {
      benchmark::RegisterBenchmark(name_of(contest, contender).c_str(), contender.run)
          ->Iterations(contest.iterations);
    }
  }
}

int run(int argc, char** argv, const std::function<void()>& add_contests, bool vocal) {
  int status = 0;
  try {
    benchmark::Initialize(&argc, argv);
    if (benchmark::ReportUnrecognizedArguments(argc, argv)) return 1;
    if (manager().backend() != "cuda")
      throw std::runtime_error("the benchmarks compare with CUDA, so they need a GPU");
    add_contests();
    Ratios ratios;
    benchmark::RunSpecifiedBenchmarks(&ratios);
    if (vocal) {
      cudaDeviceProp card = {};
      check(cudaGetDeviceProperties(&card, twinmem::current_device()));
      fmt::print("\n{}, CUDA {}.{}\n\n", std::data(card.name), CUDART_VERSION / 1000,
                 CUDART_VERSION % 1000 / 10);
      ratios.print();
    }
  } catch (const std::exception& error) {
    fmt::print(stderr, "{}\n", error.what());
    status = 1;
  }
  // They hold CUDA, Kokkos and MPI objects, which must end before those do.
  benchmark::ClearRegisteredBenchmarks();
  contests().clear();
  return status;
}

}  // namespace bench

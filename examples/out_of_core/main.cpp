// Sweeps over four times as much data as the device budget allows, with no managed memory.
#include <algorithm>
#include <chrono>
#include <cstdio>
#include <exception>
#include <vector>

#include "common/flags.hpp"
#include "common/parallel.hpp"

namespace out_of_core {
namespace {

constexpr std::size_t mib = 1 << 20;
constexpr std::size_t tile_count = 32;

void sweep(std::vector<twinmem::Array<double>>& tiles, twinmem::Stream compute, twinmem::Stream uploads) {
  for (std::size_t i = 0; i < tiles.size(); ++i) {
    {
      const auto tile = twinmem::on_device(tiles[i], twinmem::Access::ReadWrite, compute);
      double* const values = tile.data();
      example::parallel_for(tile.size(), compute, [=] TWINMEM_PORTABLE(std::size_t n) { values[n] += 1; });
    }
    // The next tile goes up, and the oldest comes down, while this one is worked on.
    if (i + 1 < tiles.size()) tiles[i + 1].prefetch(twinmem::Side::Device, uploads);
  }
}

int run(std::span<char*> arguments) {
  int budget_mib = 64;
  int sweeps = 3;
  if (const auto status = example::parse_flags(arguments, "Sweeps over more data than fits on the device",
                                               {{"--budget", "Device memory in MiB", &budget_mib, 1, 1 << 20},
                                                {"--sweeps", "Passes over the data", &sweeps}})) {
    return *status;
  }
  const std::size_t budget = static_cast<std::size_t>(budget_mib) * mib;
  twinmem::initialize({.device_budget = budget});

  std::vector<twinmem::Array<double>> tiles;
  const twinmem::AllocOptions evictable = {.label = "tile", .mirror = twinmem::Mirror::Evictable};
  for (std::size_t i = 0; i < tile_count; ++i) {
    std::ranges::fill(tiles.emplace_back(4 * budget / tile_count / sizeof(double), evictable),
                      static_cast<double>(i));
  }
  const twinmem::OwnedStream compute;
  const twinmem::OwnedStream uploads;
  const auto start = std::chrono::steady_clock::now();
  for (int i = 0; i < sweeps; ++i) sweep(tiles, compute, uploads);
  compute.wait();
  const std::chrono::duration<double> elapsed = std::chrono::steady_clock::now() - start;

  bool right = true;
  for (std::size_t i = 0; i < tile_count; ++i) {
    const auto values = twinmem::on_host(tiles[i], twinmem::Access::Read);
    right = right && std::ranges::all_of(
                         values, [&](double value) { return value == static_cast<double>(i) + sweeps; });
  }
  const twinmem::Stats stats = twinmem::MemoryManager::instance().stats();
  std::printf("%d sweeps of %d MiB in %.3f s: %zu evictions, %zu MiB up, %zu MiB down: %s\n", sweeps,
              4 * budget_mib, elapsed.count(), stats.evictions, stats.bytes_to_device / mib,
              stats.bytes_to_host / mib, right ? "PASSED" : "FAILED");
  return right ? 0 : 1;
}

}  // namespace
}  // namespace out_of_core

int main(int argc, char** argv) {
  try {
    return out_of_core::run({argv, static_cast<std::size_t>(argc)});
  } catch (const std::exception& error) {
    static_cast<void>(std::fprintf(stderr, "%s\n", error.what()));
    return 1;
  }
}

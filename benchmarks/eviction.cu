// A program of its own, since it needs a device budget.
#include <algorithm>

#include "harness.hpp"

namespace bench {
namespace {

constexpr std::size_t budget = 512 * mib;
constexpr std::size_t tile_bytes = 64 * mib;
constexpr std::size_t tile_count = 4 * budget / tile_bytes;

__global__ void increment(double* values) { values[blockIdx.x * blockDim.x + threadIdx.x] += 1; }

std::vector<twinmem::Array<double>> make_tiles() {
  std::vector<twinmem::Array<double>> tiles;
  const twinmem::AllocOptions options = {.mirror = twinmem::Mirror::Evictable};
  while (tiles.size() < tile_count)
    std::ranges::fill(tiles.emplace_back(tile_bytes / sizeof(double), options), 0);
  return tiles;
}

/// After the untimed first sweep, every tile goes up once and comes down once in each.
void sweep(benchmark::State& state) {
  auto tiles = make_tiles();
  const twinmem::OwnedStream compute;
  const twinmem::OwnedStream uploads;
  repeat(state, [&] {
    for (std::size_t i = 0; i < tile_count; ++i) {
      increment<<<tile_bytes / sizeof(double) / 256, 256, 0, compute.native()>>>(
          twinmem::on_device(tiles[i], twinmem::Access::ReadWrite, compute).data());
      tiles[(i + 1) % tile_count].prefetch(twinmem::Side::Device, uploads);
    }
    check(cudaDeviceSynchronize());
  });
}

void both_ways(benchmark::State& state) {
  auto tiles = make_tiles();
  const RawMemory device = raw_device(2 * tile_bytes);
  const twinmem::OwnedStream up;
  const twinmem::OwnedStream down;
  repeat(state, [&] {
    for (std::size_t i = 0; i < tile_count; ++i) {
      check(cudaMemcpyAsync(device.get(), tiles[i].data(), tile_bytes, cudaMemcpyHostToDevice, up.native()));
      check(cudaMemcpyAsync(tiles[(i + tile_count / 2) % tile_count].data(), device.get() + tile_bytes,
                            tile_bytes, cudaMemcpyDeviceToHost, down.native()));
    }
    check(cudaDeviceSynchronize());
  });
}

}  // namespace
}  // namespace bench

int main(int argc, char** argv) {
  twinmem::initialize({.device_budget = bench::budget});
  return bench::run(argc, argv, [] {
    bench::add({"Read-write sweep of 2 GiB under a 512 MiB budget",
                3,
                {{"twinmem", bench::sweep}, {"the same bytes, both ways at once", bench::both_ways, "0.8"}},
                1,
                3});
  });
}

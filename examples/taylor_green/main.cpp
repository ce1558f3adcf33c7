// Kokkos and MPI, with four temporary Views a step.
#include <cstdio>
#include <string>

#include "common/flags.hpp"
#include "taylor_green/flow.hpp"

namespace {

int run(const example::World& world) {
  int cells = 64;
  int steps = 800;
  if (const auto status = example::parse_flags(
          world.arguments, "Taylor-Green vortices, checked against their exact decay",
          {{"--cells", "cells along each side", &cells, 32, 16384}, {"--steps", "time steps", &steps, 1}},
          world.rank == 0)) {
    return *status;
  }

  std::string program = "taylor_green";
  std::string device = "--kokkos-device-id=" + std::to_string(twinmem::current_device());
  std::array<char*, 3> arguments = {program.data(), device.data(), nullptr};
  int count = 2;
  const Kokkos::ScopeGuard kokkos(count, arguments.data());

  MPI_Comm square = example::periodic_square(MPI_COMM_WORLD);
  example::Flow<twinmem::kokkos::DeviceSpace> flow(square,
                                                   cells);  // the one line that differs from CudaSpace
  for (int step = 0; step < steps; ++step) flow.step();
  const double error = flow.error();
  MPI_Comm_free(&square);

  const twinmem::Stats stats = twinmem::MemoryManager::instance().stats();
  if (world.rank == 0) {
    std::printf("At t = %.3f the exact velocity has decayed to %.4f, and the error is %.1e.\n", flow.time(),
                flow.exact_decay(), error);
    std::printf("%d temporary Views took memory from the driver %zu times.\n", 4 * steps,
                stats.upstream_allocations);
  }
  const double width = 2 * std::numbers::pi / cells;
  return error < 1e-3 + (0.2 * width * width) ? 0 : 1;
}

}  // namespace

int main(int argc, char** argv) { return example::run_on_ranks(argc, argv, run); }

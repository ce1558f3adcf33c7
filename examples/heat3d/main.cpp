// Heat diffusion in a periodic cube. The interior is updated while the halo is on its way.
#include <algorithm>
#include <array>
#include <cinttypes>
#include <cstdint>
#include <string>
#include <utility>
#include <vector>

#include "common/block.hpp"
#include "common/flags.hpp"
#include "common/ranks.hpp"
#include "heat3d/diffuse.hpp"
#include "heat3d/picture.hpp"
#include "heat3d/waves.hpp"

namespace heat3d {
namespace {

namespace mpi = twinmem::mpi;
using example::Block;
using example::Point;

struct Times {
  double queue = 0;
  double wait = 0;
  double transfer = 0;
};

template <class Work>
void timed(double& total, const Work& work) {
  const double start = MPI_Wtime();
  work();
  total += MPI_Wtime() - start;
}

Times solve(mpi::HaloPlan& plan, twinmem::Array<double>& u, int steps, bool vocal) {
  Times times;
  twinmem::Array<double> next(u.size(), {.label = "next temperature"});
  const twinmem::OwnedStream stream;
  const std::vector<twinmem::Box> shell = plan.shell();
  mpi::BoundExchange halo = plan.bind({mpi::field(u.device_data())});
  mpi::BoundExchange next_halo = plan.bind({mpi::field(next.device_data())});
  timed(times.transfer, [&] { u.to_device(); });
  for (int step = 1; step <= steps; ++step) {
    timed(times.queue, [&] {
      halo.start(stream);
      diffuse(plan.interior(), u.device_data(), next.device_data(), stream);
      halo.finish(stream);
      for (const twinmem::Box& box : shell) diffuse(box, u.device_data(), next.device_data(), stream);
    });
    u.swap(next);
    std::swap(halo, next_halo);
    if (step % std::max(1, steps / 5) != 0 && step != steps) continue;
    timed(times.wait, [&] { stream.wait(); });
    if (vocal) std::printf("  step %d of %d\n", step, steps);
    static_cast<void>(std::fflush(stdout));
  }
  timed(times.transfer, [&] { u.to_host(); });
  return times;
}

std::array<double, 3> position(const Point& cell, int size) {
  return {(cell[0] + 0.5) / size, (cell[1] + 0.5) / size, (cell[2] + 0.5) / size};
}

/// Returns the middle plane of `u` on rank 0, and nothing on the other ranks.
std::vector<double> gather_slice(const example::World& world, const Block& block,
                                 const twinmem::Array<double>& u) {
  const int size = block.domain.cells[0];
  mpi::Layout plane;
  std::vector<double> slice;
  if (world.rank == 0) {
    plane.patches = {{.first = {0, 0, size / 2}, .cells = {size, size, 1}}};
    slice.resize(static_cast<std::size_t>(size) * static_cast<std::size_t>(size));
  }
  mpi::Redistribution gather(MPI_COMM_WORLD, block.domain, block.layout(), plane);
  gather.copy({{mpi::field(u.data()), mpi::field(slice.data())}});
  return slice;
}

void print_costs(const Times& times, const Block& block, int steps) {
  constexpr double mib = 1 << 20;
  const twinmem::Stats stats = twinmem::MemoryManager::instance().stats();
  const auto [x, y, z] = block.patch.cells;
  const double halo_bytes = 2.0 * sizeof(double) * steps * ((x * y) + (y * z) + (z * x));
  std::printf(
      "Time on rank 0\n  %8.1f ms  queueing kernels and exchanges\n  %8.1f ms  waiting for them\n"
      "  %8.1f ms  copying the field up and down\n",
      1e3 * times.queue, 1e3 * times.wait, 1e3 * times.transfer);
  std::printf(
      "Bytes on rank 0\n  %8.2f MiB to the device\n  %8.2f MiB to the host\n  %8.2f MiB of halos sent\n"
      "  %8.2f MiB live at the peak\n  %8.2f MiB reserved, in %zu allocations\n",
      static_cast<double>(stats.bytes_to_device) / mib, static_cast<double>(stats.bytes_to_host) / mib,
      halo_bytes / mib, static_cast<double>(stats.peak_bytes) / mib,
      static_cast<double>(stats.reserved_bytes) / mib, stats.upstream_allocations);
}

int run(const example::World& world) {
  int size = 64;
  int steps = 200;
  std::string picture = "heat3d.png";
  const bool vocal = world.rank == 0;
  if (const auto status =
          example::parse_flags(world.arguments, "Heat diffusion in a periodic cube",
                               {{"--size", "Cells along each edge", &size, 8, 4096},
                                {"--steps", "Time steps", &steps},
                                {"--picture", "Where to write the middle slice, as a PNG", &picture}},
                               vocal)) {
    return *status;
  }

  const mpi::Domain cube = {.cells = {size, size, size}, .ghost = {1, 1, 1}, .periodic = {true, true, true}};
  const example::CartesianBlock block(cube, world.size);
  mpi::HaloPlan plan(block.comm, {.cells = block.patch.cells, .ghost = cube.ghost, .corners = false});
  twinmem::Array<double> u(block.points(), {.label = "temperature"});
  block.for_each_cell([&](std::size_t i, const Point& cell) { u[i] = exact(position(cell, size), 0); });
  if (vocal) {
    std::printf("heat3d: %d^3 cells on %d x %d x %d ranks, backend %s\nHalos from rank 0 to\n%s", size,
                block.ranks[0], block.ranks[1], block.ranks[2],
                std::string(twinmem::MemoryManager::instance().backend()).c_str(), plan.explain().c_str());
  }

  const Times times = solve(plan, u, steps, vocal);
  const double time = steps * diffusion_number / size / size;
  const double error = example::largest_error(plan, block, [&](std::size_t i, const Point& cell) {
    return std::abs(u[i] - exact(position(cell, size), time));
  });
  const double allowed = tolerance(1.0 / size, time);
  const std::uint64_t checksum = example::checksum(block, u);
  const std::vector<double> slice = gather_slice(world, block, u);
  if (!vocal) return 0;
  print_costs(times, block, steps);
  std::printf("Checksum %016" PRIx64 "\n", checksum);
  std::printf("Largest error against the analytic solution %.3g, allowed %.3g: %s\n", error, allowed,
              error <= allowed ? "PASSED" : "FAILED");
  const bool written = write_picture(picture, slice, size);
  std::printf(written ? "Wrote %s\n" : "Cannot write %s\n", picture.c_str());
  return error <= allowed && written ? 0 : 1;
}

}  // namespace
}  // namespace heat3d

int main(int argc, char** argv) { return example::run_on_ranks(argc, argv, heat3d::run); }

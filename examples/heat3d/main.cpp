// Heat diffusion in a periodic cube. The interior is updated while the halo is on its way.
#include <algorithm>
#include <array>
#include <bit>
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

/// What rank 0 needs to know of the whole field.
struct Summary {
  double error = 0;
  std::uint64_t checksum = 0;  // a wrapping sum, so the decomposition does not show in it
  std::vector<double> slice;
};

std::array<double, 3> position(const Point& cell, int size) {
  return {(cell[0] + 0.5) / size, (cell[1] + 0.5) / size, (cell[2] + 0.5) / size};
}

Summary summarise(const Block& block, const twinmem::Array<double>& u, int size, double time) {
  const auto side = static_cast<std::size_t>(size);
  Summary summary = {.slice = std::vector<double>(side * side)};
  block.for_each_cell([&](std::size_t i, const Point& cell) {
    const double error = std::abs(u[i] - exact(position(cell, size), time));
    summary.error = std::isnan(error) ? INFINITY : std::max(summary.error, error);
    const std::size_t in_slice =
        (static_cast<std::size_t>(cell[1]) * side) + static_cast<std::size_t>(cell[0]);
    const std::uint64_t odd_weight = (2 * ((static_cast<std::size_t>(cell[2]) * side * side) + in_slice)) + 1;
    summary.checksum += std::bit_cast<std::uint64_t>(u[i]) * odd_weight;
    if (cell[2] == size / 2) summary.slice[in_slice] = u[i];
  });
  MPI_Allreduce(MPI_IN_PLACE, &summary.error, 1, MPI_DOUBLE, MPI_MAX, block.comm);
  MPI_Allreduce(MPI_IN_PLACE, &summary.checksum, 1, MPI_UINT64_T, MPI_SUM, block.comm);
  MPI_Allreduce(MPI_IN_PLACE, summary.slice.data(), size * size, MPI_DOUBLE, MPI_SUM, block.comm);
  return summary;
}

void print_costs(const Times& times, const Block& block, int steps) {
  constexpr double mib = 1 << 20;
  const twinmem::Stats stats = twinmem::MemoryManager::instance().stats();
  const auto [x, y, z] = block.cells;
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

  const Block block(world, size, /*is_periodic=*/true);
  mpi::HaloPlan plan(block.comm, {.cells = block.cells, .ghost = {1, 1, 1}, .corners = false});
  twinmem::Array<double> u(block.points, {.label = "temperature"});
  block.for_each_cell([&](std::size_t i, const Point& cell) { u[i] = exact(position(cell, size), 0); });
  if (vocal) {
    std::printf("heat3d: %d^3 cells on %d x %d x %d ranks, backend %s\nHalos from rank 0 to\n%s", size,
                block.ranks[0], block.ranks[1], block.ranks[2],
                std::string(twinmem::MemoryManager::instance().backend()).c_str(), plan.explain().c_str());
  }

  const Times times = solve(plan, u, steps, vocal);
  const double time = steps * diffusion_number / size / size;
  const Summary summary = summarise(block, u, size, time);
  const double allowed = tolerance(1.0 / size, time);
  if (!vocal) return 0;
  print_costs(times, block, steps);
  std::printf("Checksum %016llx\nLargest error against the analytic solution %.3g, allowed %.3g: %s\n",
              static_cast<unsigned long long>(summary.checksum), summary.error, allowed,
              summary.error <= allowed ? "PASSED" : "FAILED");
  const bool written = write_picture(picture, summary.slice, size);
  std::printf(written ? "Wrote %s\n" : "Cannot write %s\n", picture.c_str());
  return summary.error <= allowed && written ? 0 : 1;
}

}  // namespace
}  // namespace heat3d

int main(int argc, char** argv) { return example::run_on_ranks(argc, argv, heat3d::run); }

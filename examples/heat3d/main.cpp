// Heat diffusion in a periodic cube. The interior is updated while the halo is on its way.
#include <algorithm>
#include <array>
#include <bit>
#include <cstdint>
#include <string>
#include <vector>

#include "common/flags.hpp"
#include "common/ranks.hpp"
#include "heat3d/diffuse.hpp"
#include "heat3d/picture.hpp"
#include "heat3d/waves.hpp"

namespace heat3d {
namespace {

namespace mpi = twinmem::mpi;
using Point = std::array<int, 3>;

/// This rank's part of the cube.
struct Block {
  Block(const example::World& world, int size) {
    MPI_Dims_create(world.size, 3, ranks.data());
    const Point periodic = {1, 1, 1};
    MPI_Cart_create(MPI_COMM_WORLD, 3, ranks.data(), periodic.data(), 0, &comm);
    Point here = {};
    MPI_Cart_coords(comm, world.rank, 3, here.data());
    for (std::size_t axis = 0; axis < 3; ++axis) {
      origin[axis] = example::share_start(size, ranks[axis], here[axis]);
      cells[axis] = example::share_start(size, ranks[axis], here[axis] + 1) - origin[axis];
      points *= static_cast<std::size_t>(cells[axis] + 2);
    }
  }
  Block(const Block&) = delete;
  Block& operator=(const Block&) = delete;
  ~Block() { MPI_Comm_free(&comm); }

  /// Calls `visit(index in the array, global cell)` for each owned cell.
  template <class Visit>
  void for_each_cell(const Visit& visit) const {
    const auto row = static_cast<std::size_t>(cells[0]) + 2;
    const auto rows = static_cast<std::size_t>(cells[1]) + 2;
    for (int z = 0; z < cells[2]; ++z) {
      for (int y = 0; y < cells[1]; ++y) {
        std::size_t index =
            (((static_cast<std::size_t>(z + 1) * rows) + static_cast<std::size_t>(y + 1)) * row) + 1;
        for (int x = 0; x < cells[0]; ++x) visit(index++, Point{origin[0] + x, origin[1] + y, origin[2] + z});
      }
    }
  }

  MPI_Comm comm = MPI_COMM_NULL;
  Point ranks = {};
  Point origin = {};
  Point cells = {};
  std::size_t points = 1;
};

struct Times {
  double begin = 0;
  double launch = 0;
  double end = 0;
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
  timed(times.transfer, [&] { u.to_device(); });
  for (int step = 1; step <= steps; ++step) {
    const double start = MPI_Wtime();
    mpi::Exchange halo = plan.begin({mpi::field(u.device_data())}, {.stream = stream});
    times.begin += MPI_Wtime() - start;
    timed(times.launch, [&] { diffuse(plan.interior(), u.device_data(), next.device_data(), stream); });
    timed(times.end, [&] { halo.end(); });
    timed(times.launch, [&] {
      for (const twinmem::Box& box : shell) diffuse(box, u.device_data(), next.device_data(), stream);
    });
    u.swap(next);
    if (vocal && (step % std::max(1, steps / 5) == 0 || step == steps)) {
      std::printf("  step %d of %d\n", step, steps);
      static_cast<void>(std::fflush(stdout));
    }
  }
  timed(times.begin, [&] { stream.wait(); });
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
      "Time on rank 0\n  %8.1f ms  waiting for kernels, packing and sending\n  %8.1f ms  launching kernels\n"
      "  %8.1f ms  waiting for neighbours and unpacking\n  %8.1f ms  copying the field up and down\n",
      1e3 * times.begin, 1e3 * times.launch, 1e3 * times.end, 1e3 * times.transfer);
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

  const Block block(world, size);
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

// Heat diffusion in a periodic cube. The interior is updated while the halo is on its way. A
// checkpoint can be continued on any number of ranks.
#include <algorithm>
#include <array>
#include <cinttypes>
#include <cstdint>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "common/block.hpp"
#include "common/flags.hpp"
#include "common/ranks.hpp"
#include "heat3d/checkpoint.hpp"
#include "heat3d/diffuse.hpp"
#include "heat3d/picture.hpp"
#include "heat3d/waves.hpp"

namespace heat3d {
namespace {

namespace mpi = twinmem::mpi;
using example::Block;
using example::Point;

/// The checkpoint is written once this many further steps are queued, which keep the device busy meanwhile.
constexpr int overlapped_steps = 10;

/// Counts steps from the initial state, also after a restart.
struct Steps {
  int first = 0;
  int checkpoint = 0;
  int last = 200;
};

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

Times solve(mpi::HaloPlan& plan, twinmem::Array<double>& u, const Steps& steps,
            std::optional<CheckpointWriter>& checkpoint, bool vocal) {
  Times times;
  twinmem::Array<double> next(u.size(), {.label = "next temperature"});
  const twinmem::OwnedStream stream;
  const std::vector<twinmem::Box> shell = plan.shell();
  mpi::BoundExchange halo = plan.bind({mpi::field(u.device_data())});
  mpi::BoundExchange next_halo = plan.bind({mpi::field(next.device_data())});
  const auto checkpoint_after = [&](int step) {
    if (!checkpoint) return;
    if (step == steps.checkpoint) checkpoint->start(u, stream);
    if (step == std::min(steps.checkpoint + overlapped_steps, steps.last))
      checkpoint->write(steps.checkpoint);
  };
  timed(times.transfer, [&] { u.to_device(); });
  checkpoint_after(steps.first);
  for (int step = steps.first + 1; step <= steps.last; ++step) {
    timed(times.queue, [&] {
      halo.start(stream);
      diffuse(plan.interior(), u.device_data(), next.device_data(), stream);
      halo.finish(stream);
      for (const twinmem::Box& box : shell) diffuse(box, u.device_data(), next.device_data(), stream);
    });
    u.swap(next);
    std::swap(halo, next_halo);
    checkpoint_after(step);
    if (step % std::max(1, steps.last / 5) != 0 && step != steps.last) continue;
    timed(times.wait, [&] { stream.wait(); });
    if (vocal) std::printf("  step %d of %d\n", step, steps.last);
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

void check_order(const Steps& steps) {
  const std::string first = "the restart is at step " + std::to_string(steps.first);
  if (steps.first > steps.last) throw example::CollectiveError(first + ", which is beyond --steps");
  if (steps.first > steps.checkpoint)
    throw example::CollectiveError(first + ", which is beyond --checkpoint-step");
  if (steps.checkpoint > steps.last) throw example::CollectiveError("--checkpoint-step is beyond --steps");
}

int run(const example::World& world) {
  int size = 64;
  Steps steps;
  std::string picture = "heat3d.png";
  std::string checkpoint_path;
  std::string restart_path;
  const bool vocal = world.rank == 0;
  if (const auto status = example::parse_flags(
          world.arguments, "Heat diffusion in a periodic cube",
          {{"--size", "Cells along each edge", &size, 8, 4096},
           {"--steps", "Time steps, including those before a restart", &steps.last},
           {"--picture", "Where to write the middle slice, as a PNG", &picture},
           {"--checkpoint", "Where to write a checkpoint", &checkpoint_path},
           {"--checkpoint-step", "The step after which to take it, or 0 for the last", &steps.checkpoint},
           {"--restart", "A checkpoint to continue, from any number of ranks", &restart_path}},
          vocal)) {
    return *status;
  }
  if (steps.checkpoint != 0 && checkpoint_path.empty())
    throw example::CollectiveError("--checkpoint-step needs --checkpoint");
  if (steps.checkpoint == 0) steps.checkpoint = steps.last;

  const mpi::Domain cube = {.cells = {size, size, size}, .ghost = {1, 1, 1}, .periodic = {true, true, true}};
  const example::CartesianBlock block(cube, world.size);
  mpi::HaloPlan plan(block.comm, {.cells = block.patch.cells, .ghost = cube.ghost, .corners = false});
  twinmem::Array<double> u(block.points(), {.label = "temperature"});
  if (restart_path.empty()) {
    block.for_each_cell([&](std::size_t i, const Point& cell) { u[i] = exact(position(cell, size), 0); });
  } else {
    steps.first = read_checkpoint(world, block, restart_path, u);
  }
  check_order(steps);
  std::optional<CheckpointWriter> checkpoint;
  if (!checkpoint_path.empty()) checkpoint.emplace(world, block, checkpoint_path);
  if (vocal) {
    std::printf(
        "heat3d: %d^3 cells on %d x %d x %d ranks, backend %s, from step %d\nHalos from rank 0 to\n%s", size,
        block.ranks[0], block.ranks[1], block.ranks[2],
        std::string(twinmem::MemoryManager::instance().backend()).c_str(), steps.first,
        plan.explain().c_str());
  }

  const Times times = solve(plan, u, steps, checkpoint, vocal);
  const double time = steps.last * diffusion_number / size / size;
  const double error = example::largest_error(plan, block, [&](std::size_t i, const Point& cell) {
    return std::abs(u[i] - exact(position(cell, size), time));
  });
  const double allowed = tolerance(1.0 / size, time);
  const std::uint64_t checksum = example::checksum(block, u);
  const std::vector<double> slice = gather_slice(world, block, u);
  if (!vocal) return 0;
  print_costs(times, block, steps.last - steps.first);
  std::printf("Checksum %016" PRIx64 "\n", checksum);
  std::printf("Largest error against the analytic solution %.3g, allowed %.3g: %s\n", error, allowed,
              error <= allowed ? "PASSED" : "FAILED");
  if (checkpoint) std::printf("Wrote %s, at step %d\n", checkpoint_path.c_str(), steps.checkpoint);
  const bool written = write_picture(picture, slice, size);
  std::printf(written ? "Wrote %s\n" : "Cannot write %s\n", picture.c_str());
  return error <= allowed && written ? 0 : 1;
}

}  // namespace
}  // namespace heat3d

int main(int argc, char** argv) { return example::run_on_ranks(argc, argv, heat3d::run); }

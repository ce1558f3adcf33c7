// Sod's shock tube, by HLL fluxes. Each cell holds three components, and the ends of the tube have no
// neighbour.
#include <array>
#include <cmath>
#include <vector>

#include "common/flags.hpp"
#include "common/parallel.hpp"
#include "common/ranks.hpp"

namespace sod {
namespace {

namespace mpi = twinmem::mpi;

constexpr double heat_ratio = 1.4;
constexpr double end_time = 0.2;
constexpr double fastest_wave = 2.3;

// Between the rarefaction and the shock, the exact solution has one pressure and one velocity.
constexpr double exact_pressure = 0.303130;
constexpr double exact_velocity = 0.927453;
constexpr double plateau_from = 0.55;
constexpr double plateau_to = 0.80;

struct State {
  double density;
  double momentum;
  double energy;

  TWINMEM_PORTABLE double velocity() const { return momentum / density; }
  TWINMEM_PORTABLE double pressure() const {
    return (heat_ratio - 1) * (energy - (momentum * velocity() / 2));
  }
  TWINMEM_PORTABLE double sound() const { return sqrt(heat_ratio * pressure() / density); }
  TWINMEM_PORTABLE State flux() const {
    return {momentum, (momentum * velocity()) + pressure(), (energy + pressure()) * velocity()};
  }

  TWINMEM_PORTABLE State plus(double weight, const State& other) const {
    return {density + (weight * other.density), momentum + (weight * other.momentum),
            energy + (weight * other.energy)};
  }
};

TWINMEM_PORTABLE State flux_between(const State& left, const State& right) {
  const double low = fmin(0.0, fmin(left.velocity() - left.sound(), right.velocity() - right.sound()));
  const double high = fmax(0.0, fmax(left.velocity() + left.sound(), right.velocity() + right.sound()));
  const double spread = high - low;
  return State{}
      .plus(high / spread, left.flux())
      .plus(-low / spread, right.flux())
      .plus(low * high / spread, right.plus(-1, left));
}

void advance(const State* now, State* next, std::size_t cells, double ratio, twinmem::Stream stream) {
  example::parallel_for(cells, stream, [=] TWINMEM_PORTABLE(std::size_t n) {
    const std::size_t i = n + 1;
    next[i] =
        now[i].plus(ratio, flux_between(now[i - 1], now[i])).plus(-ratio, flux_between(now[i], now[i + 1]));
  });
}

int run(const example::World& world) {
  int total = 1000;
  if (const auto status = example::parse_flags(world.arguments, "Sod's shock tube",
                                               {{"--cells", "Cells along the tube", &total, 400, 1000000}},
                                               world.rank == 0)) {
    return *status;
  }
  const int origin = example::share_start(total, world.size, world.rank);
  const int cells = example::share_start(total, world.size, world.rank + 1) - origin;
  const mpi::Neighbours ends = {world.rank == 0 ? MPI_PROC_NULL : world.rank - 1,
                                world.rank + 1 == world.size ? MPI_PROC_NULL : world.rank + 1};
  mpi::HaloPlan plan(MPI_COMM_WORLD, {.cells = {cells, 1, 1}, .ghost = {1, 0, 0}}, std::vector{ends});

  // No wave reaches an end, so the ghosts there keep their first values.
  const auto x_of = [&](std::size_t i) { return (origin + static_cast<double>(i) - 0.5) / total; };
  twinmem::Array<State> now(static_cast<std::size_t>(cells) + 2, {.label = "state"});
  twinmem::Array<State> next(now.size(), {.label = "next state"});
  for (std::size_t i = 0; i < now.size(); ++i) {
    now[i] = next[i] =
        x_of(i) < 0.5 ? State{1, 0, 1 / (heat_ratio - 1)} : State{0.125, 0, 0.1 / (heat_ratio - 1)};
  }
  const twinmem::OwnedStream stream;
  twinmem::to_device({twinmem::region(now), twinmem::region(next)}, stream);
  const int steps = static_cast<int>(std::ceil(end_time * fastest_wave * total));
  for (int step = 0; step < steps; ++step) {
    plan.exchange({mpi::field(now.device_data())}, {.stream = stream});
    advance(now.device_data(), next.device_data(), now.size() - 2, end_time / steps * total, stream);
    now.swap(next);
  }
  now.to_host();

  std::array<double, 3> sums = {};
  for (std::size_t i = 1; i + 1 < now.size(); ++i) {
    if (x_of(i) > plateau_from && x_of(i) < plateau_to)
      sums = {sums[0] + now[i].pressure(), sums[1] + now[i].velocity(), sums[2] + 1};
  }
  MPI_Allreduce(MPI_IN_PLACE, sums.data(), 3, MPI_DOUBLE, MPI_SUM, MPI_COMM_WORLD);
  const double pressure = sums[0] / sums[2];
  const double velocity = sums[1] / sums[2];
  const bool right =
      std::abs((pressure / exact_pressure) - 1) < 1e-3 && std::abs((velocity / exact_velocity) - 1) < 1e-3;
  if (world.rank == 0) {
    std::printf("p* = %.6f (exact %.6f), u* = %.6f (exact %.6f): %s\n", pressure, exact_pressure, velocity,
                exact_velocity, right ? "PASSED" : "FAILED");
  }
  return right ? 0 : 1;
}

}  // namespace
}  // namespace sod

int main(int argc, char** argv) { return example::run_on_ranks(argc, argv, sod::run); }

// Sod's shock tube between reflecting walls, by HLL fluxes. The tube is cut into patches, which are dealt to
// the ranks anew as it runs. The result must have the bits that one patch on one rank gives.
#include <algorithm>
#include <array>
#include <cmath>
#include <span>
#include <vector>

#include "common/flags.hpp"
#include "common/parallel.hpp"
#include "common/ranks.hpp"

namespace sod {
namespace {

namespace mpi = twinmem::mpi;

constexpr double heat_ratio = 1.4;
constexpr double half_time = 0.2;  // in the second half the shock comes back from a wall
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

/// A short patch's slot has spare values at its end, which are updated to no purpose and no harm.
void advance(const State* now, State* next, std::size_t values, std::size_t slot, double ratio,
             twinmem::Stream stream) {
  example::parallel_for(values, stream, [=] TWINMEM_PORTABLE(std::size_t i) {
    if (i % slot == 0 || i % slot == slot - 1) return;
    next[i] =
        now[i].plus(ratio, flux_between(now[i - 1], now[i])).plus(-ratio, flux_between(now[i], now[i + 1]));
  });
}

double x_of(int cell, int cells) { return (cell + 0.5) / cells; }

State at_rest(double x) {
  return x < 0.5 ? State{1, 0, 1 / (heat_ratio - 1)} : State{0.125, 0, 0.1 / (heat_ratio - 1)};
}

/// One rank's patches. Each has a slot of one size, for its cells and two ghosts.
class Tube {
 public:
  /// Rank 0 starts with all.
  Tube(MPI_Comm comm, int cells, int width)
      : comm_(comm),
        cells_(cells),
        slot_(static_cast<std::size_t>(width) + 2),
        plan_(comm, {.axes = 1, .cells = {cells}, .ghost = {1}}, {}),
        migration_(comm) {
    MPI_Comm_rank(comm, &rank_);
    MPI_Comm_size(comm, &ranks_);
    for (int first = 0; first < cells; first += width)
      patches_.push_back({{first}, {std::min(width, cells - first)}});
    now_ = twinmem::Array<State>(patches_.size() * slot_, {.label = "state"});
    next_ = twinmem::Array<State>(now_.size(), {.label = "next state"});
    for (std::size_t i = 0; i < now_.size(); ++i)
      now_[i] = next_[i] =
          at_rest(x_of(patches_[i / slot_].first[0] + static_cast<int>(i % slot_) - 1, cells));
    twinmem::to_device({twinmem::region(now_), twinmem::region(next_)}, stream_);
    if (rank_ != 0) patches_.clear();
  }

  void run_for(double time) {
    const int steps = static_cast<int>(std::ceil(time * fastest_wave * cells_));
    for (int step = 0; step < steps; ++step) {
      if (step % 100 == 0) deal(step / 100);
      const mpi::Boundary even = mpi::Boundary::even();
      plan_.exchange({member(&State::density, even), member(&State::momentum, mpi::Boundary::odd()),
                      member(&State::energy, even)},
                     {.stream = stream_});
      advance(now_.device_data(), next_.device_data(), patches_.size() * slot_, slot_, time / steps * cells_,
              stream_);
      now_.swap(next_);
    }
  }

  /// The whole tube, on every rank.
  std::vector<State> gathered() {
    now_.to_host();
    std::vector<State> all(static_cast<std::size_t>(cells_));
    for (std::size_t i = 0; i < patches_.size(); ++i)
      std::copy_n(&now_[(i * slot_) + 1], patches_[i].cells[0], all.begin() + patches_[i].first[0]);
    MPI_Allreduce(MPI_IN_PLACE, all.data(), 3 * cells_, MPI_UINT64_T, MPI_BOR, comm_);
    return all;
  }

 private:
  /// To a `Migration`, a patch is one entry: its box on the host, and its slot on the device.
  void deal(int round) {
    std::vector<int> owners;
    owners.reserve(patches_.size());
    for (const mpi::Patch& patch : patches_)
      owners.push_back(((patch.first[0] / (37 + round)) + round) % ranks_);
    const std::size_t count = migration_.prepare(owners.data(), owners.size());
    patches_.resize(std::max(count, patches_.size()));
    migration_.move({mpi::field(patches_.data()),
                     mpi::field(now_.device_data()).components(slot_, mpi::ComponentAxis::First)},
                    stream_);
    patches_.resize(count);
    plan_.rebuild(patches_);
  }

  /// Members are fields of their own, since each has its own rule at a wall.
  mpi::Field member(double State::* which, mpi::Boundary wall) {
    std::vector<double*> arrays(patches_.size());
    for (std::size_t i = 0; i < arrays.size(); ++i) arrays[i] = &(now_.device_data()[i * slot_].*which);
    return mpi::patch_field(arrays).strides({sizeof(State) / sizeof(double)}).boundary(0, wall, wall);
  }

  MPI_Comm comm_;
  int rank_ = 0;
  int ranks_ = 1;
  int cells_;
  std::size_t slot_;
  twinmem::OwnedStream stream_;
  mpi::PatchPlan plan_;
  mpi::Migration migration_;
  std::vector<mpi::Patch> patches_;
  twinmem::Array<State> now_;
  twinmem::Array<State> next_;
};

/// The mean pressure and velocity between the rarefaction and the shock.
std::array<double, 2> plateau_of(const std::vector<State>& tube) {
  const auto cells = static_cast<double>(tube.size());
  const auto first = static_cast<std::size_t>(plateau_from * cells);
  const auto count = static_cast<std::size_t>((plateau_to - plateau_from) * cells);
  std::array<double, 2> sums = {};
  for (const State& state : std::span(tube).subspan(first, count))
    sums = {sums[0] + state.pressure(), sums[1] + state.velocity()};
  return {sums[0] / static_cast<double>(count), sums[1] / static_cast<double>(count)};
}

double mass_of(const std::vector<State>& tube) {
  double mass = 0;
  for (const State& state : tube) mass += state.density;
  return mass;
}

int run(const example::World& world) {
  int cells = 1000;
  int width = 64;
  if (const auto status = example::parse_flags(world.arguments, "Sod's shock tube",
                                               {{"--cells", "Cells along the tube", &cells, 400, 1000000},
                                                {"--width", "Cells in a patch", &width, 1, 1000000}},
                                               world.rank == 0)) {
    return *status;
  }
  Tube tube(MPI_COMM_WORLD, cells, width);
  tube.run_for(half_time);
  const std::vector<State> early = tube.gathered();
  tube.run_for(half_time);
  const std::vector<State> late = tube.gathered();
  if (world.rank != 0) return 0;

  Tube whole(MPI_COMM_SELF, cells, cells);
  for (int half = 0; half < 2; ++half) whole.run_for(half_time);
  const bool same_bits = std::ranges::equal(std::as_bytes(std::span(late)),
                                            std::as_bytes(std::span<const State>(whole.gathered())));
  const auto [pressure, velocity] = plateau_of(early);
  const double leak = std::abs((mass_of(late) / mass_of(early)) - 1);
  const bool right = same_bits && leak < 1e-10 && std::abs((pressure / exact_pressure) - 1) < 1e-3 &&
                     std::abs((velocity / exact_velocity) - 1) < 1e-3;
  std::printf("p* = %.6f (exact %.6f), u* = %.6f (exact %.6f)\n", pressure, exact_pressure, velocity,
              exact_velocity);
  std::printf("The walls let %.1e of the mass through, and one patch gives %s bits: %s\n", leak,
              same_bits ? "the same" : "other", right ? "PASSED" : "FAILED");
  return right ? 0 : 1;
}

}  // namespace
}  // namespace sod

int main(int argc, char** argv) { return example::run_on_ranks(argc, argv, sod::run); }

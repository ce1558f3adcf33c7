#include "exchanges.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <optional>
#include <set>

#include <twinmem/mpi.hpp>

#include "process.hpp"
#include "world.hpp"

namespace twinmem::info {
namespace {

/// A transport that is broken must end as a finding, and not as a wait for ever.
constexpr std::chrono::seconds patience(30);

/// Returns the words of `twinmem-info` for a route, which also say how bound exchanges go if that differs.
Peer describe(const mpi::PeerRoutes& routes) {
  Peer peer;
  peer.transport = mpi::name_of(routes.plain.kind);
  peer.why = fmt::format("({})", routes.plain.reason);
  if (routes.bound &&
      (routes.bound->kind != routes.plain.kind || !routes.plain.reason.starts_with(routes.bound->reason)))
    peer.why +=
        fmt::format("; bound exchanges use {} ({})", mpi::name_of(routes.bound->kind), routes.bound->reason);
  return peer;
}

/// A periodic field of doubles with a cube on each rank, in which every cell holds its own number.
class Cube {
 public:
  static constexpr int side = 64;

  explicit Cube(MPI_Comm cartesian)
      : values_(std::size_t{padded} * padded * padded, {.label = "twinmem-info"}) {
    std::array<int, 3> periodic = {};
    MPI_Cart_get(cartesian, 3, ranks_.data(), periodic.data(), place_.data());
  }

  mpi::Field field() { return mpi::field(values_, Side::Device); }

  /// Times `exchange`. Throws if it then leaves any ghost wrong, for numbers that it has not carried before.
  template <class Exchange>
  double seconds_for(const OwnedStream& stream, const Exchange& exchange) {
    constexpr int runs = 20;
    renumber();
    const double seconds = seconds_each(runs, exchange, [&] { stream.wait(); });
    renumber();
    exchange();
    stream.wait();
    values_.to_host();
    for (std::size_t i = 0; i < values_.size(); ++i) {
      if (values_[i] != number_at(i))
        throw Error(fmt::format("point ({}) holds {}, not {}", fmt::join(point_at(i), ", "), values_[i],
                                number_at(i)));
    }
    return seconds;
  }

 private:
  static constexpr int padded = side + 2;

  static std::array<int, 3> point_at(std::size_t index) {
    const int i = static_cast<int>(index);
    return {(i % padded) - 1, (i / padded % padded) - 1, (i / padded / padded) - 1};
  }

  double number_at(std::size_t index) const {
    const std::array<int, 3> point = point_at(index);
    double number = round_;
    for (std::size_t axis = 0; axis < 3; ++axis) {
      const int cells = ranks_.at(axis) * side;
      number = (number * cells) + (((place_.at(axis) * side) + point.at(axis) + cells) % cells);
    }
    return number;
  }

  void renumber() {
    ++round_;
    for (std::size_t i = 0; i < values_.size(); ++i) {
      const bool owned = std::ranges::all_of(point_at(i), [](int x) { return x >= 0 && x < side; });
      values_[i] = owned ? number_at(i) : -1;
    }
    values_.to_device();
  }

  Array<double> values_;
  std::array<int, 3> ranks_ = {}, place_ = {};
  int round_ = 0;
};

/// This rank's part of a trial. `used` gets the transports to its peers.
Trial try_transport(MPI_Comm cartesian, const char* name, Transport transport, std::set<std::string>& used) {
  Trial trial;
  trial.asked = name;
  std::optional<mpi::HaloPlan> plan;
  attempt(trial.refusal, [&] {
    plan.emplace(cartesian, mpi::Grid{.cells = {Cube::side, Cube::side, Cube::side}, .ghost = {1, 1, 1}},
                 mpi::PlanOptions{.transport = transport, .timeout = patience});
  });
  if (!plan) return trial;
  for (const mpi::PeerRoutes& peer : plan->routes().peers) used.emplace(mpi::name_of(peer.plain.kind));

  // No rank enters a collective call unless all do.
  std::optional<OwnedStream> stream;
  std::optional<Cube> cube;
  attempt(trial.error, [&] {
    stream.emplace();
    cube.emplace(cartesian);
  });
  if (!on_all_ranks(trial.error.empty())) return trial;
  attempt(trial.error, [&] {
    trial.plain_seconds =
        cube->seconds_for(*stream, [&] { plan->exchange({cube->field()}, {.stream = *stream}); });
  });
  if (!on_all_ranks(trial.error.empty())) return trial;
  mpi::BoundExchange bound;
  attempt(trial.error, [&] {
    bound = plan->bind({cube->field()});
    trial.bound_seconds = cube->seconds_for(*stream, [&] { bound.enqueue(*stream); });
    bound.check();
  });
  trial.ghosts_right = on_all_ranks(trial.error.empty());
  return trial;
}

}  // namespace

Peer try_pair(const std::string& kind, int from, int to) {
  Peer peer;
  MPI_Comm pair = MPI_COMM_NULL;
  MPI_Comm_split(MPI_COMM_WORLD, world_rank() == from || world_rank() == to ? 0 : MPI_UNDEFINED, 0, &pair);
  if (pair != MPI_COMM_NULL) {
    Array<double> values;
    attempt(peer.error, [&] { values = Array<double>(3); });
    std::string failure;  // a rank without its array still makes the calls, which then fail on both
    attempt(failure, [&] {
      const int other = world_rank() == to ? 0 : 1;
      mpi::HaloPlan plan(pair, {.ghost = {1}}, {{other, other}}, {.timeout = patience});
      const mpi::BoundExchange bound = plan.bind({mpi::field(values, Side::Device)});
      for (const mpi::PeerRoutes& routes : plan.routes().peers) {
        if (routes.rank == other) peer = describe(routes);
      }
    });
    if (peer.error.empty()) peer.error = failure;
    MPI_Comm_free(&pair);
  }
  peer.kind = kind;
  peer.from = from;
  peer.to = to;
  return peer;
}

std::vector<Trial> try_transports() {
  constexpr std::array<std::pair<const char*, Transport>, 5> transports = {{{"auto", Transport::Auto},
                                                                            {"staged", Transport::Staged},
                                                                            {"direct", Transport::Direct},
                                                                            {"ipc", Transport::Ipc},
                                                                            {"nccl", Transport::Nccl}}};
  std::array<int, 3> ranks = {};
  const std::array<int, 3> periodic = {1, 1, 1};
  MPI_Comm cartesian = MPI_COMM_NULL;
  MPI_Dims_create(world_size(), 3, ranks.data());
  MPI_Cart_create(MPI_COMM_WORLD, 3, ranks.data(), periodic.data(), 0, &cartesian);

  std::vector<Trial> trials;
  for (const auto& [name, transport] : transports) {
    std::set<std::string> used;
    Trial& trial = trials.emplace_back(try_transport(cartesian, name, transport, used));
    const std::vector<Trial> parts = gathered(trial);
    for (std::set<std::string>& theirs : gathered(used)) used.merge(theirs);
    trial.used = fmt::format("{}", fmt::join(used, ", "));
    trial.error.clear();
    for (std::size_t rank = 0; rank < parts.size(); ++rank) {
      trial.plain_seconds = std::max(trial.plain_seconds, parts[rank].plain_seconds);
      trial.bound_seconds = std::max(trial.bound_seconds, parts[rank].bound_seconds);
      if (trial.error.empty() && !parts[rank].error.empty())
        trial.error = fmt::format("on rank {}, {}", rank, parts[rank].error);
    }
    if (transport != Transport::Auto && trial.ghosts_right && !used.contains(name)) {
      Trial untried;  // its times are another transport's
      untried.asked = name;
      untried.used = trial.used;
      untried.refusal = fmt::format("no peer took it; they took {}", trial.used);
      trial = untried;
    }
  }
  MPI_Comm_free(&cartesian);
  return trials;
}

}  // namespace twinmem::info

#include "exchanges.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <optional>
#include <set>

#include <twinmem/mpi.hpp>

#include "plain_mpi.hpp"
#include "process.hpp"

namespace twinmem::info {
namespace {

/// A broken transport must be reported after this long, rather than hang the program.
constexpr std::chrono::seconds peer_timeout(30);

/// Returns the words of `twinmem-info` for a route, which also say how bound exchanges go if that differs.
PeerRoute describe(const mpi::PeerRoutes& routes) {
  PeerRoute peer;
  peer.transport = mpi::name_of(routes.plain.kind);
  peer.why = fmt::format("({})", routes.plain.reason);
  if (routes.bound &&
      (routes.bound->kind != routes.plain.kind || !routes.plain.reason.starts_with(routes.bound->reason)))
    peer.why +=
        fmt::format("; bound exchanges use {} ({})", mpi::name_of(routes.bound->kind), routes.bound->reason);
  return peer;
}

/// Holds a periodic field of doubles, with a cube of cells on each rank. Every cell has a different value,
/// which encodes its global position and the round.
class TestField {
 public:
  static constexpr int edge = 64;

  explicit TestField(MPI_Comm cartesian)
      : values_(std::size_t{padded} * padded * padded, {.label = "twinmem-info"}) {
    std::array<int, 3> periodic = {};
    MPI_Cart_get(cartesian, 3, ranks_.data(), periodic.data(), coordinates_.data());
  }

  mpi::Field field() { return mpi::field(values_, Side::Device); }

  /// Returns the mean time of `exchange` in seconds. It then exchanges new values once more, and throws if
  /// any ghost is wrong.
  template <class Exchange>
  double time_and_check(const OwnedStream& stream, const Exchange& exchange) {
    constexpr int runs = 20;
    fill_next_round();
    const double seconds = mean_seconds(runs, exchange, [&] { stream.wait(); });
    fill_next_round();
    exchange();
    stream.wait();
    values_.to_host();
    for (std::size_t i = 0; i < values_.size(); ++i) {
      if (values_[i] != expected_at(i))
        throw Error(fmt::format("point ({}) holds {}, not {}", fmt::join(point_at(i), ", "), values_[i],
                                expected_at(i)));
    }
    return seconds;
  }

 private:
  static constexpr int padded = edge + 2;

  static std::array<int, 3> point_at(std::size_t index) {
    const int i = static_cast<int>(index);
    return {(i % padded) - 1, (i / padded % padded) - 1, (i / padded / padded) - 1};
  }

  double expected_at(std::size_t index) const {
    const std::array<int, 3> point = point_at(index);
    double number = round_;
    for (std::size_t axis = 0; axis < 3; ++axis) {
      const int cells = ranks_.at(axis) * edge;
      number = (number * cells) + (((coordinates_.at(axis) * edge) + point.at(axis) + cells) % cells);
    }
    return number;
  }

  void fill_next_round() {
    ++round_;
    for (std::size_t i = 0; i < values_.size(); ++i) {
      const bool owned = std::ranges::all_of(point_at(i), [](int x) { return x >= 0 && x < edge; });
      values_[i] = owned ? expected_at(i) : -1;
    }
    values_.to_device();
  }

  Array<double> values_;
  std::array<int, 3> ranks_ = {}, coordinates_ = {};
  int round_ = 0;
};

/// Returns this rank's result for one transport, and adds to `used` the transports that served its peers.
TransportTrial measure_transport(MPI_Comm cartesian, const char* name, Transport transport,
                                 std::set<std::string>& used) {
  TransportTrial trial;
  trial.asked = name;
  std::optional<mpi::HaloPlan> plan;
  run_and_keep_error(trial.refusal, [&] {
    plan.emplace(cartesian,
                 mpi::Grid{.cells = {TestField::edge, TestField::edge, TestField::edge}, .ghost = {1, 1, 1}},
                 mpi::PlanOptions{.transport = transport, .timeout = peer_timeout});
  });
  if (!plan) return trial;
  for (const mpi::PeerRoutes& peer : plan->routes().peers) used.emplace(mpi::name_of(peer.plain.kind));

  // A rank enters each collective call only if all ranks have succeeded so far.
  std::optional<OwnedStream> stream;
  std::optional<TestField> values;
  run_and_keep_error(trial.error, [&] {
    stream.emplace();
    values.emplace(cartesian);
  });
  if (!true_on_all_ranks(trial.error.empty())) return trial;
  run_and_keep_error(trial.error, [&] {
    trial.plain_seconds =
        values->time_and_check(*stream, [&] { plan->exchange({values->field()}, {.stream = *stream}); });
  });
  if (!true_on_all_ranks(trial.error.empty())) return trial;
  mpi::BoundExchange bound;
  run_and_keep_error(trial.error, [&] {
    bound = plan->bind({values->field()});
    trial.bound_seconds = values->time_and_check(*stream, [&] { bound.enqueue(*stream); });
    bound.check();
  });
  trial.ghosts_right = true_on_all_ranks(trial.error.empty());
  return trial;
}

}  // namespace

PeerRoute probe_pair(const std::string& kind, int from, int to) {
  PeerRoute peer;
  MPI_Comm pair = MPI_COMM_NULL;
  MPI_Comm_split(MPI_COMM_WORLD, world_rank() == from || world_rank() == to ? 0 : MPI_UNDEFINED, 0, &pair);
  if (pair != MPI_COMM_NULL) {
    Array<double> values;
    run_and_keep_error(peer.error, [&] { values = Array<double>(3); });
    // A rank that has no array still makes the collective calls, which then fail on both ranks.
    std::string failure;
    run_and_keep_error(failure, [&] {
      const int other = world_rank() == to ? 0 : 1;
      mpi::HaloPlan plan(pair, {.ghost = {1}}, {{other, other}}, {.timeout = peer_timeout});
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

std::vector<TransportTrial> measure_transports() {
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

  std::vector<TransportTrial> trials;
  for (const auto& [name, transport] : transports) {
    std::set<std::string> used;
    TransportTrial& trial = trials.emplace_back(measure_transport(cartesian, name, transport, used));
    const std::vector<TransportTrial> parts = gather_to_root(trial);
    for (std::set<std::string>& theirs : gather_to_root(used)) used.merge(theirs);
    trial.used = fmt::format("{}", fmt::join(used, ", "));
    trial.error.clear();
    for (std::size_t rank = 0; rank < parts.size(); ++rank) {
      trial.plain_seconds = std::max(trial.plain_seconds, parts[rank].plain_seconds);
      trial.bound_seconds = std::max(trial.bound_seconds, parts[rank].bound_seconds);
      if (trial.error.empty() && !parts[rank].error.empty())
        trial.error = fmt::format("on rank {}, {}", rank, parts[rank].error);
    }
    if (transport != Transport::Auto && trial.ghosts_right && !used.contains(name)) {
      // The measured times belong to another transport, so they are dropped.
      TransportTrial unused;
      unused.asked = name;
      unused.used = trial.used;
      unused.refusal = fmt::format("no peer took it; they took {}", trial.used);
      trial = unused;
    }
  }
  MPI_Comm_free(&cartesian);
  return trials;
}

}  // namespace twinmem::info

#include <twinmem/mpi/migration.hpp>

#include <fmt/core.h>

#include <functional>
#include <optional>

#include "api/make_plan.hpp"
#include "comm/discovery.hpp"
#include "particles/owner_map.hpp"
#include "particles/partitioner.hpp"
#include "pattern/migration_pattern.hpp"

namespace twinmem::mpi {
namespace detail {

/// A plan whose pattern each `prepare` replaces.
class MigrationState {
 public:
  explicit MigrationState(PlanState& plan) : plan_(plan), partitioner_(plan.device()) {}

  std::string explain() const { return plan_.explain(); }

  void set_boxes(const ParticleSpace& space, std::span<const Bounds> mine) {
    constexpr std::string_view name = "Migration::set_boxes";
    plan_.roll_call(name, [] { return 0; });
    std::optional<OwnerMap> owners;
    on_every_rank(plan_, name, [&] { owners.emplace(plan_.comm(), space, mine); });
    owners_ = std::move(owners);
  }

  std::size_t prepare(const int* ranks, std::size_t count, Stream stream) {
    const Field list = field(const_cast<int*>(ranks));  // NOLINT(*-const-cast): it is only read
    return prepare({&list, 1}, count, stream, [&] { return Partition{.ranks = ranks}; });
  }

  std::size_t prepare(std::span<const Field> positions, std::size_t count, Stream stream) {
    return prepare(positions, count, stream, [&] {
      if (!owners_) throw Error("positions need the ranks' boxes; call set_boxes first");
      return owners_->partition_of(arrays_, plan_.device());
    });
  }

  void move(std::span<const Field> fields, Stream stream) {
    constexpr std::string_view name = "Migration::move";
    plan_.require_working();
    if (!prepared_) throw Error("twinmem: Migration::move needs a prepare that has succeeded");
    plan_.vet_alike(name, fields, {.stream = stream});
    // Word of a failure would reach only peers, and a rank may have none.
    on_every_rank(plan_, name, [&] { plan_.exchange_collectively(fields, {.stream = stream}); });
  }

 private:
  /// Meeting a new peer takes many rounds, so one with no traffic is kept for this many migrations.
  static constexpr int patience = 16;

  template <class MakePartition>
  std::size_t prepare(std::span<const Field> read, std::size_t count, Stream stream,
                      const MakePartition& make_partition) {
    constexpr std::string_view name = "Migration::prepare";
    prepared_ = false;
    Partition partition;
    MigrationCounts counts = {count};
    plan_.roll_call(name, [&] {
      plan_.require_quiet();
      arrays_.fill(read, {.stream = stream}, MigrationPattern(counts), plan_.device());
      partition = make_partition();
      partition.count = count;
      partition.own_rank = plan_.comm().rank;
      partition.rank_count = plan_.comm().size;
      count_leavers(partitioner_.find(partition, arrays_), partition, counts);
      return 0;
    });
    std::map<int, int> idle;
    on_every_rank(plan_, name, [&] {
      idle = idle_;
      counts.arrivals = count_arrivals(counts.sent, idle);
      auto pattern =
          std::make_unique<MigrationPattern>(counts, std::bind_front(&Partitioner::table, &partitioner_));
      partitioner_.place(counts.arriving());
      plan_.update_pattern(std::move(pattern));
      if (partition.axes != 0 && owners_->wraps()) partitioner_.wrap(arrays_);
    });
    idle_ = std::move(idle);
    prepared_ = true;
    return counts.after();
  }

  /// Prints each number with the fewest digits that identify it in its type.
  static std::string position_of(const Bucket& bucket, const Partition& partition) {
    const MaskedFloatingPoint masked;
    std::string text;
    for (const double value : std::span(bucket.position).first(partition.axes)) {
      if (!text.empty()) text += ", ";
      text += partition.single_precision ? fmt::format("{}", static_cast<float>(value))
                                         : fmt::format("{}", value);
    }
    return text;
  }

  /// Throws `Error` for the first that has nowhere to go.
  void count_leavers(std::span<const Bucket> buckets, const Partition& partition,
                     MigrationCounts& counts) const {
    for (const Bucket& bucket : buckets) {
      const auto [index, rank] = bucket.first;
      counts.leaving += bucket.size;
      if (rank >= 0 && rank < plan_.comm().size) {
        counts.sent[rank] = bucket.size;
      } else if (partition.axes == 0 && rank != Departure::dropped) {
        throw Error(
            fmt::format("entry {} is to go to rank {}, which is not one of {} ranks; -1 drops an entry",
                        index, rank, plan_.comm().size));
      } else if (rank == Departure::not_finite) {
        throw Error(fmt::format("the position of entry {}, ({}), is NaN or infinite", index,
                                position_of(bucket, partition)));
      } else if (rank == Departure::in_no_box && !owners_->space().drops_strays) {
        throw Error(fmt::format(
            "the position of entry {}, ({}), lies in no rank's box; to drop such, set drops_strays", index,
            position_of(bucket, partition)));
      }
    }
  }

  /// Collective. How many come from each peer. Both ends know of traffic either way, so they agree on `idle`.
  std::map<int, std::size_t> count_arrivals(const std::map<int, std::size_t>& sends,
                                            std::map<int, int>& idle) const {
    std::map<int, std::size_t> arrivals = announce(plan_.comm(), sends);
    for (const auto& sent : sends) arrivals.try_emplace(sent.first);
    for (auto& peer : idle) ++peer.second;
    for (const auto& busy : arrivals) idle[busy.first] = 0;
    std::erase_if(idle, [](const auto& peer) { return peer.second > patience; });
    for (const auto& peer : idle) arrivals.try_emplace(peer.first);
    return arrivals;
  }

  PlanState& plan_;
  Partitioner partitioner_;
  Arguments arrays_;  // that the latest partition read
  std::optional<OwnerMap> owners_;
  std::map<int, int> idle_;  // for each peer, the migrations since it had traffic
  bool prepared_ = false;
};

}  // namespace detail

Migration::Migration(MPI_Comm comm, const PlanOptions& options) {
  plan_ = detail::make_plan(comm, options, "Migration", [&](detail::PlanState& plan) {
    state_ = detail::shared_unless_forked(new detail::MigrationState(plan));
    return std::make_unique<detail::MigrationPattern>();
  });
}

detail::MigrationState& Migration::state() const {
  if (!state_) throw Error("twinmem: this Migration has been moved from");
  return *state_;
}

std::size_t Migration::prepare(const int* ranks, std::size_t count, Stream stream) {
  return state().prepare(ranks, count, stream);
}

void Migration::set_boxes(const ParticleSpace& space, std::span<const Bounds> mine) {
  state().set_boxes(space, mine);
}

std::size_t Migration::prepare(std::span<const Field> positions, std::size_t count, Stream stream) {
  return state().prepare(positions, count, stream);
}

void Migration::move(std::span<const Field> fields, Stream stream) { state().move(fields, stream); }

std::string Migration::explain() const { return state().explain(); }

}  // namespace twinmem::mpi

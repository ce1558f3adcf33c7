#include "particles/migration_state.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <limits>
#include <utility>

#include <twinmem/mpi/indices.hpp>

namespace twinmem::mpi::detail {
namespace {

/// Choosing a transport for a new peer is slow, so a peer with no traffic is kept for this many migrations.
constexpr int most_idle_migrations = 16;

/// Prints each number with the fewest digits that identify it in its type.
std::string position_of(const Bucket& bucket, const Partition& partition) {
  const DefaultFloatingPoint arithmetic;
  std::string text;
  for (const double value : std::span(bucket.position).first(partition.axes)) {
    if (!text.empty()) text += ", ";
    text +=
        partition.single_precision ? fmt::format("{}", static_cast<float>(value)) : fmt::format("{}", value);
  }
  return text;
}

}  // namespace

void MigrationState::require_working() {
  plan_.exchanges().require_working();
  if (unreported_failure_) std::rethrow_exception(std::exchange(unreported_failure_, nullptr));
}

void MigrationState::set_boxes(const ParticleSpace& space, std::span<const Bounds> mine) {
  std::optional<OwnerMap> owners;
  plan_.collective("Migration::set_boxes", Collective::Wait::UntilTimeout).run([&](Collective& collective) {
    plan_.exchanges().require_working();
    owners.emplace(collective, space, mine);
  });
  owners_ = std::move(owners);
}

std::size_t MigrationState::prepare(const int* ranks, std::size_t count, Stream stream) {
  const Field list = field(const_cast<int*>(ranks));  // NOLINT(*-const-cast): the list is only read
  return prepare({&list, 1}, count, stream, [ranks] { return Partition{.ranks = ranks}; });
}

std::size_t MigrationState::prepare(std::span<const Field> positions, std::size_t count, Stream stream) {
  return prepare(positions, count, stream, [this] {
    if (!owners_) throw Error("positions need the ranks' boxes; call set_boxes first");
    return owners_->partition_of(destinations_, plan_.device());
  });
}

std::size_t MigrationState::prepare(std::span<const Field> read, std::size_t count, Stream stream,
                                    const std::function<Partition()>& describe) {
  is_prepared_ = false;
  Partition partition;
  std::optional<PlanState::Rebuild> rebuild;
  IdleCounts idle;
  Collective call = plan_.collective("Migration::prepare", Collective::Wait::UntilTimeout);
  call.run_to_last_agreement([&](Collective& collective) {
    require_working();
    plan_.exchanges().require_idle();
    counts_ = {count};
    destinations_.fill({read}, {.stream = stream}, MigrationPattern(counts_), plan_.device());
    partition = describe();
    partition.count = count;
    partition.own_rank = collective.rank();
    partition.rank_count = collective.size();
    count_leavers(partitioner_.find_leavers(partition, destinations_), partition);
    if (!exchange_counts(collective)) return;

    idle = idle_;
    for (const auto& sender : counts_.arrivals) idle.try_emplace(sender.first);
    count_idle_migrations(idle);
    std::erase_if(idle, [](const auto& peer) { return peer.second > most_idle_migrations; });
    std::erase_if(counts_.arrivals, [&](const auto& peer) { return !idle.contains(peer.first); });
    rebuild = plan_.prepare_rebuild(collective, make_pattern());
    collective.agree();
    wrap_positions(partition);
    collective.agree();
  });

  if (rebuild) {
    plan_.commit(std::move(*rebuild));
    idle_ = std::move(idle);
  } else {
    count_idle_migrations(idle_);
    try {
      plan_.replace_pattern(make_pattern());
      wrap_positions(partition);
    } catch (...) {
      // Only a lack of memory or a device's fault gets here. The next call throws it on every rank.
      if (call.size() == 1) throw;
      unreported_failure_ = std::current_exception();
    }
  }
  is_prepared_ = true;
  return counts_.after();
}

void MigrationState::count_leavers(std::span<const Bucket> buckets, const Partition& partition) {
  const int ranks = plan_.comm().size;
  for (const Bucket& bucket : buckets) {
    const auto [index, rank] = bucket.first;
    counts_.leaving += bucket.size;
    if (rank >= 0 && rank < ranks) {
      counts_.sent[rank] = bucket.size;
    } else if (partition.axes == 0 && rank != Departure::dropped) {
      throw Error(fmt::format("entry {} is to go to rank {}, which is not one of {} ranks; -1 drops an entry",
                              index, rank, ranks));
    } else if (rank == Departure::not_finite) {
      throw Error(fmt::format("the position of entry {}, ({}), is NaN or infinite", index,
                              position_of(bucket, partition)));
    } else if (rank == Departure::in_no_box && !owners_->space().drops_strays) {
      throw Error(
          fmt::format("the position of entry {}, ({}), lies in no rank's box; to drop such, set drops_strays",
                      index, position_of(bucket, partition)));
    }
  }
}

bool MigrationState::exchange_counts(Collective& collective) {
  // Every peer has its entry before the agreement, so receiving a count allocates only if the peers change.
  Collective::SparseMessages messages = {
      {}, [this](int rank, std::size_t /*bytes*/) { return writable_bytes_of(counts_.arrivals[rank]); }};
  bool peers_may_change = false;
  std::size_t most_sent = 0;
  for (const auto& [rank, idle] : idle_) {
    counts_.arrivals[rank] = 0;
    peers_may_change |= idle == most_idle_migrations;
  }
  for (const auto& [rank, sent] : counts_.sent) {
    peers_may_change |= counts_.arrivals.try_emplace(rank).second;
    messages.outgoing[rank] = std::as_bytes(std::span(&sent, 1));
    most_sent = std::max(most_sent, sent);
  }
  const auto negated = [](std::size_t number) { return -static_cast<std::int64_t>(number); };
  const Collective::Values least = collective.agree(
      {peers_may_change ? -1 : 0, negated(counts_.before), negated(idle_.size()), negated(most_sent)},
      messages);
  const std::int64_t most_entries_after = -least[1] + (least[2] * least[3]);
  return least[0] != 0 || most_entries_after > std::numeric_limits<Index>::max();
}

// Both ranks of a pair know of traffic either way, so they count alike.
void MigrationState::count_idle_migrations(IdleCounts& idle) const noexcept {
  for (auto& [rank, migrations] : idle) {
    const bool has_traffic = counts_.sent.contains(rank) || counts_.arrivals.find(rank)->second != 0;
    migrations = has_traffic ? 0 : migrations + 1;
  }
}

std::unique_ptr<Pattern> MigrationState::make_pattern() {
  auto pattern =
      std::make_unique<MigrationPattern>(counts_, std::bind_front(&Partitioner::slot_indices, &partitioner_));
  partitioner_.assign_slots(counts_.arriving());
  return pattern;
}

void MigrationState::wrap_positions(const Partition& partition) {
  if (partition.axes != 0 && owners_->wraps()) partitioner_.wrap_periodic_positions(destinations_);
}

void MigrationState::move(std::span<const Field> fields, Stream stream) {
  plan_.collective("Migration::move", Collective::Wait::UntilTimeout).run([&](Collective& collective) {
    if (unreported_failure_) is_prepared_ = false;
    require_working();
    if (!is_prepared_) throw Error("move needs a prepare that has succeeded");
    plan_.exchanges().exchange_on_all_ranks(collective, {fields}, {.stream = stream});
  });
}

}  // namespace twinmem::mpi::detail

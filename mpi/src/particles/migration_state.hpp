#pragma once

#include <exception>
#include <functional>
#include <map>
#include <optional>
#include <span>

#include "exchange/plan_state.hpp"
#include "particles/owner_map.hpp"
#include "particles/partitioner.hpp"
#include "pattern/migration_pattern.hpp"

namespace twinmem::mpi::detail {

/// Implements the public `Migration`, which is a plan whose pattern each `prepare` replaces.
///
/// While no rank's peers change, `prepare` makes one agreement, which also carries the counts. `move` makes
/// one before the exchange, so that bad arguments change no array, and one after it, so that a failure
/// reaches ranks that are no peers.
class MigrationState {
 public:
  explicit MigrationState(PlanState& plan) : plan_(plan), partitioner_(plan.device()) {}

  void set_boxes(const ParticleSpace& space, std::span<const Bounds> mine);
  std::size_t prepare(const int* ranks, std::size_t count, Stream stream);
  std::size_t prepare(std::span<const Field> positions, std::size_t count, Stream stream);
  void move(std::span<const Field> fields, Stream stream);

 private:
  /// Maps each peer to the number of migrations since the two ranks last sent each other anything.
  using IdleCounts = std::map<int, int>;

  /// `read` are the arrays that give the destinations, and `describe` says how to read them.
  std::size_t prepare(std::span<const Field> read, std::size_t count, Stream stream,
                      const std::function<Partition()>& describe);
  /// Throws if the plan has failed, or if the previous `prepare` has failed after its last agreement.
  void require_working();
  /// Fills in the outgoing counts. Throws `Error` for the first entry that has nowhere to go.
  void count_leavers(std::span<const Bucket> buckets, const Partition& partition);
  /// Fills in the incoming counts, and returns true if any rank's peers may change, or if any rank's new
  /// count may overflow `Index`.
  bool exchange_counts(Collective& collective);
  void count_idle_migrations(IdleCounts& idle) const noexcept;
  /// Makes the pattern for `counts_`, and queues the work that finds the places of the arrivals.
  std::unique_ptr<Pattern> make_pattern();
  void wrap_positions(const Partition& partition);

  PlanState& plan_;
  Partitioner partitioner_;
  Arguments destinations_;  // The latest partition has read these arrays.
  std::optional<OwnerMap> owners_;
  MigrationCounts counts_;
  IdleCounts idle_;
  bool is_prepared_ = false;
  std::exception_ptr unreported_failure_;
};

}  // namespace twinmem::mpi::detail

#pragma once

#include <cstddef>
#include <cstdint>
#include <map>
#include <span>
#include <vector>

#include "pattern/index_pattern.hpp"

namespace twinmem::mpi::detail {

/// What leaves a rank's arrays in one migration.
struct Leavers {
  std::size_t count = 0;     ///< of all entries
  std::vector<Index> holes;  ///< those that are sent or dropped, in increasing order
  ByRank<Index> sends;
};

/// One migration. Arrivals fill the first holes, in the order of their senders' ranks, and the rest go to the
/// end. If holes are left, the last entries that stay fill them. So the work follows the entries that move.
class MigrationPattern final : public Pattern {
 public:
  /// `arrivals` has a count for each peer, even if it is zero.
  MigrationPattern(Leavers leavers, const std::map<int, std::size_t>& arrivals, int own_rank);

  std::size_t new_count() const { return new_count_; }

  const std::vector<int>& peers() const override { return messages_.peers(); }
  Call call(const ExchangeOptions& options) const override { return messages_.call(options); }
  FieldLayout layout(const FieldSpec& field, std::size_t position) const override;
  std::string terms(const Call& call, std::span<const FieldLayout> fields) const override {
    return describe(call, fields);
  }
  PackingList packing_list(const Call& call, std::span<const FieldLayout> fields,
                           std::optional<std::size_t> in_place, const LocateTable& locate) override;

 private:
  std::size_t new_count_;
  std::vector<std::uint32_t> compaction_;  // the holes that are left, then the entries that fill them
  IndexPattern messages_;
};

/// Throws `Error` if one rank cannot have that many.
void require_particle_count(std::size_t count);

}  // namespace twinmem::mpi::detail

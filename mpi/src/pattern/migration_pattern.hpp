// Implements the `Pattern` that moves entries, such as particles, to other ranks.
#pragma once

#include <cstddef>
#include <cstdint>
#include <functional>
#include <map>
#include <span>
#include <vector>

#include "pattern/pattern.hpp"

namespace twinmem::mpi::detail {

/// Counts the entries that one migration moves on this rank.
struct MigrationCounts {
  std::size_t before = 0;                ///< Counts all entries before the migration.
  std::size_t leaving = 0;               ///< Counts the entries that are sent or dropped.
  std::map<int, std::size_t> sent = {};  ///< Counts the entries sent to each rank.
  /// Counts the entries from each peer, even if there are none.
  std::map<int, std::size_t> arrivals = {};

  std::size_t arriving() const;
  std::size_t after() const { return before - leaving + arriving(); }
};

/// Describes one migration by its counts alone. The indices of the entries that move are in a
/// `Partition::table`, which this class passes to the copies and never reads.
class MigrationPattern final : public Pattern {
 public:
  /// Returns the address of the `Partition::table` for code that runs on the side `reader`.
  using Table = std::function<const std::uint32_t*(Side reader)>;

  explicit MigrationPattern(MigrationCounts counts = {}, Table table = {});

  const std::vector<int>& peers() const override { return peers_; }
  Call call(const ExchangeOptions& options) const override { return {options.operation, 1}; }
  FieldLayout layout(const FieldSpec& field, std::size_t position, const Call& call) const override;
  std::string signature(const Call& call, std::span<const FieldLayout> fields) const override {
    return describe(call, fields);
  }
  PackingList packing_list(const PackingRequest& request) override;

 private:
  MigrationCounts counts_;
  Table table_;
  std::vector<int> peers_;
};

}  // namespace twinmem::mpi::detail

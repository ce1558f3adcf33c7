#pragma once

#include <cstddef>
#include <cstdint>
#include <functional>
#include <map>
#include <span>
#include <vector>

#include "pattern/pattern.hpp"

namespace twinmem::mpi::detail {

/// How many entries one migration moves on this rank.
struct MigrationCounts {
  std::size_t before = 0;                    ///< all entries
  std::size_t leaving = 0;                   ///< those that are sent or dropped
  std::map<int, std::size_t> sent = {};      ///< by rank
  std::map<int, std::size_t> arrivals = {};  ///< for each peer, even if it is zero

  std::size_t arriving() const;
  std::size_t after() const { return before - leaving + arriving(); }
};

/// One migration. It knows only counts: which entries move is in a `Partition::table`, which the host never
/// reads.
class MigrationPattern final : public Pattern {
 public:
  using Table = std::function<const std::uint32_t*(Side reader)>;

  explicit MigrationPattern(MigrationCounts counts = {}, Table table = {});

  const std::vector<int>& peers() const override { return peers_; }
  Call call(const ExchangeOptions& options) const override { return {options.operation, 1}; }
  FieldLayout layout(const FieldSpec& field, std::size_t position) const override;
  std::string terms(const Call& call, std::span<const FieldLayout> fields) const override {
    return describe(call, fields);
  }
  PackingList packing_list(const Call& call, std::span<const FieldLayout> fields,
                           std::optional<std::size_t> in_place, const LocateTable& locate) override;

 private:
  MigrationCounts counts_;
  Table table_;
  std::vector<int> peers_;
};

}  // namespace twinmem::mpi::detail

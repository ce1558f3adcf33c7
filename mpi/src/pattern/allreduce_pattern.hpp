#pragma once

#include <memory>
#include <vector>

#include "pattern/index_pattern.hpp"

namespace twinmem::mpi::detail {

/// A reduction over all ranks, as a few exchanges of one entry whose components are the values.
///
/// The ranks are cut into at most eight parts, and each part again, down to single ranks. From the smallest
/// parts up, a rank gets the total of each other part of its group, and folds the totals in the order of the
/// parts. So every rank does the same arithmetic, and there is one more stage for eight times the ranks.
class AllreducePattern final : public Pattern {
 public:
  AllreducePattern(int own_rank, int ranks);

  const std::vector<int>& peers() const override { return stages_.front()->peers(); }
  /// A stage's number is its depth. The operation is a reverse one.
  std::vector<ExchangeOptions> stages(const ExchangeOptions& options) const override;
  Call call(const ExchangeOptions& options) const override {
    return {options.operation, options.depth.value_or(0)};
  }
  FieldLayout layout(const FieldSpec& field, std::size_t position) const override {
    return stages_.front()->layout(field, position);
  }
  std::string terms(const Call& call, std::span<const FieldLayout> fields) const override;
  PackingList packing_list(const Call& call, std::span<const FieldLayout> fields,
                           std::optional<std::size_t> in_place, const LocateTable& locate) override;

 private:
  std::vector<std::unique_ptr<IndexPattern>> stages_;  // each has every peer, if only with empty lists
};

}  // namespace twinmem::mpi::detail

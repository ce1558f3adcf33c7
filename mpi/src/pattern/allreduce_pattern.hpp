// Implements an allreduce as a few exchanges of a single entry, whose components are the values to reduce.
#pragma once

#include <memory>
#include <vector>

#include "pattern/index_pattern.hpp"

namespace twinmem::mpi::detail {

/// Splits the ranks into at most eight parts, and each part again, down to single ranks. Each level is one
/// stage. Starting from the smallest parts, a rank receives the total of each other part of its group, and
/// combines the totals in the order of the parts. Every rank therefore does the same arithmetic, and eight
/// times as many ranks need one more stage.
class AllreducePattern final : public Pattern {
 public:
  AllreducePattern(int own_rank, int ranks);

  std::size_t stage_count() const { return stages_.size(); }
  /// These two say whether a message goes to that peer, or comes from it, in that stage.
  bool sends_to(int rank, std::size_t stage) const {
    return has_entry(stages_[stage]->lists().receives, rank);
  }
  bool receives_from(int rank, std::size_t stage) const {
    return has_entry(stages_[stage]->lists().sends, rank);
  }

  const std::vector<int>& peers() const override { return stages_.front()->peers(); }
  /// Returns the options of each stage, with the stage's number as `depth`. `options.operation` must be a
  /// reverse operation.
  std::vector<ExchangeOptions> stages(const ExchangeOptions& options) const override;
  Call call(const ExchangeOptions& options) const override {
    return {options.operation, options.depth.value_or(0)};
  }
  FieldLayout layout(const FieldSpec& field, std::size_t position, const Call& call) const override {
    return stages_.front()->layout(field, position, call);
  }
  std::string signature(const Call& call, std::span<const FieldLayout> fields) const override;
  PackingList packing_list(const PackingRequest& request) override;

 private:
  static bool has_entry(const ByRank<Index>& lists, int rank) {
    return lists.contains(rank) && !lists.at(rank).empty();
  }

  // Every stage has the same peers, some of them with empty index lists.
  std::vector<std::unique_ptr<IndexPattern>> stages_;
};

}  // namespace twinmem::mpi::detail

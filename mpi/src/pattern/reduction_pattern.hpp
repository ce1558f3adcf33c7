// Implements the `Pattern` of `Plan::reduce` and `Plan::bind_reduce`: passes over the rank's own values, and
// then an allreduce of their partials.
//
// A call's fields are those that it reads, the array of results, each `FieldIndex`, and the array of
// partials.
#pragma once

#include <memory>

#include "pattern/allreduce_pattern.hpp"
#include "pattern/owned_values.hpp"

namespace twinmem::mpi::detail {

class ReductionPattern final : public Pattern {
 public:
  /// `halos` is the pattern of the plan that has the fields, and `ownership` describes that pattern.
  ReductionPattern(std::shared_ptr<const Pattern> halos, std::unique_ptr<const Ownership> ownership,
                   int own_rank, int ranks)
      : halos_(std::move(halos)), ownership_(std::move(ownership)), allreduce_(own_rank, ranks) {}

  const Pattern& halos() const { return *halos_; }

  const std::vector<int>& peers() const override { return allreduce_.peers(); }
  std::vector<ExchangeOptions> stages(const ExchangeOptions& options) const override {
    return allreduce_.stages(options);
  }
  /// The depth numbers the stage. The operation only makes the call check that numbers are aligned, since
  /// each reduction has a kind of its own.
  Call call(const ExchangeOptions& options) const override {
    return {Operation::ReverseSum, options.depth.value_or(0)};
  }
  FieldLayout layout(const FieldSpec& field, std::size_t position, const Call& call) const override;
  void check_fields(const Call& call, std::span<const FieldLayout> fields,
                    std::span<void* const> bases) const override;
  std::string signature(const Call& call, std::span<const FieldLayout> fields) const override;
  bool compares_all_ranks() const override { return true; }
  std::string types_signature(const Call& call, std::span<const FieldLayout> fields) const override;
  PackingList packing_list(const PackingRequest& request) override;

 private:
  std::shared_ptr<const Pattern> halos_;
  std::unique_ptr<const Ownership> ownership_;
  AllreducePattern allreduce_;
};

}  // namespace twinmem::mpi::detail

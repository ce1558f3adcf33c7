// Implements the `Pattern` of `Redistribution`. A call's fields are all its sources, and then all its
// targets.
#pragma once

#include <array>
#include <vector>

#include "pattern/overlap_directory.hpp"

namespace twinmem::mpi::detail {

/// Holds one rank's checked patches at one end of a redistribution.
struct RedistributionEnd {
  std::vector<Patch> patches;
  std::array<int, 3> ghost;
};

/// Returns true if a target has cells, but none at index 0 of `axis`, which is where a surface field lies.
bool any_lacks_first_layer(std::span<const Patch> targets, const Domain& domain, std::size_t axis);

class RedistributionPattern final : public Pattern {
 public:
  struct Geometry {
    Domain domain;
    RedistributionEnd from;
    RedistributionEnd to;
    /// Marks the axes on which some rank has a target that does not reach index 0.
    std::array<bool, 3> lacks_first_layer;
  };

  /// `found` has every overlap that has an end on `own_rank`.
  RedistributionPattern(Geometry geometry, const ByRank<Overlap>& found, int own_rank);

  const std::vector<int>& peers() const override { return peers_; }
  Call call(const ExchangeOptions& /*options*/) const override { return {Operation::Forward, 0}; }
  FieldLayout layout(const FieldSpec& field, std::size_t position, const Call& call) const override;
  void check_fields(const Call& call, std::span<const FieldLayout> fields,
                    std::span<void* const> bases) const override;
  std::string signature(const Call& call, std::span<const FieldLayout> fields) const override;
  bool compares_all_ranks() const override { return true; }
  std::string types_signature(const Call& call, std::span<const FieldLayout> fields) const override;
  PackingList packing_list(const PackingRequest& request) override;

  const Geometry& geometry() const { return geometry_; }

 private:
  void add_field(PackingList& list, const PackingRequest& request, std::size_t number) const;

  Geometry geometry_;
  int own_rank_;
  std::vector<int> peers_;
  // Both lists are sorted by target rank, target patch and position, which is also the order within a
  // message.
  std::vector<Overlap> outgoing_;
  std::vector<Overlap> incoming_;
};

}  // namespace twinmem::mpi::detail

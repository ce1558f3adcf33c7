// Implements the `Pattern` of `HaloPlan` and `PatchPlan`.
#pragma once

#include "pattern/pattern.hpp"
#include "pattern/subgrid.hpp"

namespace twinmem::mpi::detail {

/// Exchanges the faces, edges and corners of any number of patches of a structured grid, and fills the ghosts
/// beyond walls.
class GridPattern final : public Pattern {
 public:
  explicit GridPattern(Subgrid grid);

  const Subgrid& grid() const { return grid_; }

  const std::vector<int>& peers() const override { return peers_; }
  Call call(const ExchangeOptions& options) const override;
  FieldLayout layout(const FieldSpec& field, std::size_t position, const Call& call) const override;
  std::string signature(const Call& call, std::span<const FieldLayout> fields) const override;
  PackingList packing_list(const PackingRequest& request) override;

 private:
  Subgrid grid_;
  std::vector<int> peers_;
};

}  // namespace twinmem::mpi::detail

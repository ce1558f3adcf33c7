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
  FieldLayout layout(const FieldSpec& field, std::size_t position) const override;
  std::string signature(const Call& call, std::span<const FieldLayout> fields) const override;
  PackingList packing_list(const Call& call, std::span<const FieldLayout> fields,
                           std::optional<std::size_t> in_place, const LocateTable& locate) override;

 private:
  FieldLayout layout_of_patch_arrays(const FieldSpec& field, std::size_t position) const;

  Subgrid grid_;
  std::vector<int> peers_;
};

}  // namespace twinmem::mpi::detail

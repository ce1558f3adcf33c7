#pragma once

#include "pattern/pattern.hpp"
#include "pattern/topology.hpp"

namespace twinmem::mpi::detail {

/// Faces, edges and corners of a structured grid.
class GridPattern final : public Pattern {
 public:
  explicit GridPattern(const Topology& topology);

  const Topology& topology() const { return topology_; }
  /// The extents of a dense cell-centred field.
  std::array<std::size_t, 3> points() const;

  const std::vector<int>& peers() const override { return peers_; }
  Call call(const ExchangeOptions& options) const override;
  FieldLayout layout(const FieldSpec& field, std::size_t position) const override;
  std::string terms(const Call& call, std::span<const FieldLayout> fields) const override;
  PackingList packing_list(const Call& call, std::span<const FieldLayout> fields,
                           std::optional<std::size_t> in_place, const LocateTable& locate) override;

 private:
  Topology topology_;
  std::vector<int> peers_;
};

}  // namespace twinmem::mpi::detail

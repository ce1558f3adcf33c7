#include "particles/owner_map.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <vector>

#include "comm/sparse_exchange.hpp"
#include "exchange/signature.hpp"

namespace twinmem::mpi::detail {
namespace {

/// Returns where the first particle's coordinates are, in the order of the axes.
std::vector<Coordinates> coordinates_in(const Arguments& positions) {
  std::vector<Coordinates> all;
  for (std::size_t i = 0; i < positions.layouts.size(); ++i) {
    const FieldLayout& field = positions.layouts[i];
    const FieldLayout& first = positions.layouts.front();
    if ((field.scalar != Scalar::Float32 && field.scalar != Scalar::Float64) || field.scalar != first.scalar)
      throw Error(
          fmt::format("positions are all float or all double, but field {} is {}", i, name_of(field.scalar)));
    if (field.side != first.side) throw Error("some positions are on the host, and some on the device");
    if (field.components() != field.extents[component_axis])
      throw Error(fmt::format("positions have one dimension of components, but field {} has several", i));
    const std::size_t bytes = scalar_bytes(field.scalar);
    std::byte* const data = positions.arrays[i].data;
    if (address_of(data) % bytes != 0)
      throw Error(fmt::format("field {}: its address must be a multiple of {} bytes", i, bytes));
    for (std::size_t component = 0; component < field.extents[component_axis]; ++component) {
      for (std::size_t within = 0; within < field.element_bytes; within += bytes) {
        const std::size_t offset = (component * field.strides[component_axis]) + within;
        all.push_back({field.extents[0] == 0 ? nullptr : data + offset, field.strides[0]});
      }
    }
  }
  return all;
}

/// Uploads the tree's nodes into `copy` the first time.
BoundsTree on_device(const BoundingBoxTree& tree, ScratchMemory& copy, int device) {
  if (tree.nodes().empty()) return {};
  if (copy.data() == nullptr) copy = upload_to_scratch(std::as_bytes(tree.nodes()), device);
  return {reinterpret_cast<const BoundsTree::Node*>(copy.data()), tree.nodes().size()};
}

}  // namespace

OwnerMap::OwnerMap(Collective& collective, const ParticleSpace& space, std::span<const Bounds> mine)
    : space_(space) {
  compare_on_all_ranks(collective, "the space", describe(space));
  map_ = build_owner_trees(allgather(collective, owned_boxes(mine, space, collective.rank())), space,
                           collective.rank());
}

bool OwnerMap::wraps() const {
  return std::count(space_.periodic.begin(), space_.periodic.begin() + space_.axes, true) != 0;
}

Partition OwnerMap::partition_of(const Arguments& positions, int device) {
  const std::vector<Coordinates> found = coordinates_in(positions);
  Partition partition = {
      .axes = found.size(), .owners = map_.owners.view(), .owners_of_gaps = map_.owners_of_gaps.view()};
  if (std::ssize(found) != space_.axes)
    throw Error(
        fmt::format("a position has {} number(s), but the space has {} axes", found.size(), space_.axes));
  partition.single_precision = positions.layouts.front().scalar == Scalar::Float32;
  for (std::size_t axis = 0; axis < partition.axes; ++axis) {
    const auto [first, last] = (partition.single_precision ? map_.for_float : map_.for_double)[axis];
    partition.coordinates[axis] = {found[axis].data,
                                   found[axis].stride,
                                   space_.periodic[axis],
                                   space_.bounds.lower[axis],
                                   space_.bounds.upper[axis],
                                   first,
                                   last};
  }
  if (positions.any_on(Side::Host)) return partition;
  partition.owners = on_device(map_.owners, owners_on_device_, device);
  partition.owners_of_gaps = on_device(map_.owners_of_gaps, gaps_on_device_, device);
  return partition;
}

}  // namespace twinmem::mpi::detail

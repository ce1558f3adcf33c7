#include "pattern/entry_copies.hpp"

#include <fmt/core.h>

#include <algorithm>

#include "pattern/index_box_copies.hpp"
#include "pattern/walls.hpp"

namespace twinmem::mpi::detail {
namespace {

/// Locates one end of a copy of entries.
struct Entries {
  Addressing addressing;
  const std::uint32_t* list = nullptr;
};

/// Reserves space for `count` entries at the end of `message`. In a message the components of an entry are
/// always adjacent, whatever each rank's layout is.
Entries reserve_entries(MessageContents& message, const FieldLayout& field, std::size_t count) {
  Addressing part;
  std::size_t bytes = field.element_bytes;
  for (std::size_t axis = component_axis; axis < field_axes; ++axis) {
    part.strides[axis] = bytes;
    bytes *= field.extents[axis];
  }
  part.strides[0] = bytes;
  part.offset = message.append(bytes * count);
  return {part};
}

/// Each entry is a row. Components that are not adjacent at both ends are planes, or further copies.
void add_entry_copies(std::vector<BoxCopy>& copies, const FieldLayout& field, std::size_t count,
                      const Entries& to, const Entries& from, Combine combine) {
  if (field.components() == 0) return;
  std::array<StridedAxis, field_axes - component_axis> components;
  for (std::size_t axis = component_axis; axis < field_axes; ++axis) {
    components.at(axis - component_axis) = {field.extents[axis], to.addressing.strides[axis],
                                            from.addressing.strides[axis]};
  }
  std::vector<StridedAxis> axes = joined_axes(field.element_bytes, components);
  axes.resize(std::max<std::size_t>(axes.size(), 2));
  const auto place_of = [](const Entries& end, std::size_t plane_stride) {
    return Place{end.addressing.offset, end.addressing.strides[0], plane_stride, end.addressing.base,
                 end.list};
  };
  const BoxCopy first = {place_of(to, axes[1].to),
                         place_of(from, axes[1].from),
                         {axes[0].count, count, axes[1].count},
                         combine,
                         field.scalar};
  append_repeated(copies, first, std::span(axes).subspan(2));
}

}  // namespace

FieldLayout layout_of_entries(const FieldSpec& field, FieldName name, std::size_t count) {
  if (field.centring != Centring::Cell) {
    throw Error(fmt::format(
        "twinmem: {}: a list of entries has no centring; make a plan for each kind of entity", name));
  }
  if (field.patches)
    throw Error(fmt::format("twinmem: {} has an array for each patch, which only a PatchPlan takes", name));
  check_boundaries(field, name, 0, {});
  return layout_of(field, name, {count, 1, 1}, 0);
}

void add_gather(MessageContents& message, const FieldLayout& field, std::uint32_t position,
                std::span<const std::uint32_t> list) {
  add_entry_copies(message.boxes, field, list.size(), reserve_entries(message, field, list.size()),
                   {{0, field.strides, position}, list.data()}, Combine::Replace);
}

void add_scatter(MessageContents& message, const FieldLayout& field, std::uint32_t position,
                 std::span<const std::uint32_t> list, Combine combine) {
  add_entry_copies(message.boxes, field, list.size(), {{0, field.strides, position}, list.data()},
                   reserve_entries(message, field, list.size()), combine);
}

void add_moves(std::vector<BoxCopy>& copies, const FieldLayout& field, std::uint32_t position,
               std::size_t first, std::span<const std::uint32_t> list) {
  add_entry_copies(copies, field, list.size(), {{0, field.strides, position}, list.data()},
                   {{first * field.strides[0], field.strides, position}}, Combine::Replace);
}

}  // namespace twinmem::mpi::detail

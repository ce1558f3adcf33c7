#include "pattern/patch_layouts.hpp"

#include <fmt/core.h>

#include <algorithm>

namespace twinmem::mpi::detail {
namespace {

FieldLayout layout_of_patch(const FieldSpec& array, FieldName name, const PatchExtents& extents,
                            std::size_t patch) {
  try {
    return layout_of(array, name, extents.points(patch), extents.axes);
  } catch (const InvalidPointer& error) {
    throw InvalidPointer(fmt::format("{}, for patch {}", error.what(), patch));
  } catch (const Error& error) {
    throw Error(fmt::format("{}, for patch {}", error.what(), patch));
  }
}

}  // namespace

FieldLayout layout_of_patches(const FieldSpec& field, FieldName name, const PatchExtents& extents) {
  const std::size_t arrays = field.patches ? field.patches->data.size() : 1;
  if (arrays != extents.patches) {
    throw Error(
        fmt::format("twinmem: {} has {} array(s), but this rank has {} patch(es); a field needs one "
                    "array for each patch",
                    name, arrays, extents.patches));
  }
  if (!field.patches) return layout_of(field, name, extents.points(0), extents.axes);

  const PatchArrays& given = *field.patches;
  FieldSpec array = field;
  FieldLayout layout = empty_layout_of(field, name);
  std::vector<ArrayLayout> all;
  all.reserve(arrays);
  for (std::size_t patch = 0; patch < arrays; ++patch) {
    if (!given.shapes.empty()) array.shape = given.shapes[patch];
    if (!given.lengths.empty()) array.length = given.lengths[patch];
    if (patch != 0 && !array.shape && !array.length && extents.points(patch) == extents.points(patch - 1)) {
      all.push_back(all.back());
      continue;
    }
    const FieldLayout own = layout_of_patch(array, name, extents, patch);
    if (patch != 0 && !std::ranges::equal(own.component_extents(), layout.component_extents())) {
      throw Error(fmt::format("twinmem: {} has {} component(s) on patch 0, but {} on patch {}", name,
                              components_of(layout), components_of(own), patch));
    }
    if (patch != 0 && own.missing != layout.missing)
      throw Error(fmt::format("twinmem: {} has other axes on patch {} than on patch 0", name, patch));
    all.push_back({own.extents, own.strides});
    if (layout.span_bytes() == 0) layout = own;
  }
  layout.arrays = std::move(all);
  return layout;
}

}  // namespace twinmem::mpi::detail

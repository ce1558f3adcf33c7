// Declares `patch_field`, which makes a field that has an array for each of a rank's patches.
#pragma once

#include <memory>
#include <ranges>
#include <type_traits>
#include <utility>
#include <vector>

#include <twinmem/mpi/field.hpp>

namespace twinmem::mpi {

namespace detail {
/// Returns one field that joins the fields that `field_of` makes of each array. `model` gives the element
/// type, even if there are no arrays.
template <class Arrays, class FieldOf>
Field joined_field(const Field& model, Arrays& arrays, const FieldOf& field_of) {
  PatchArrays patches;
  for (auto& array : arrays) {
    const Field one = field_of(array);
    patches.data.push_back(one.spec().data);
    if (one.spec().shape) patches.shapes.push_back(*one.spec().shape);
    if (one.spec().length) patches.lengths.push_back(*one.spec().length);
  }
  FieldSpec spec = model.spec();
  spec.patches = std::make_shared<const PatchArrays>(std::move(patches));
  return Field(std::move(spec));
}
}  // namespace detail

/// Returns a field in which `arrays[i]` is the array of this rank's patch i. Each array is laid out like a
/// field of a `HaloPlan`. The arrays are all on the host, or all on the device. The list of pointers is
/// copied.
template <class T>
Field patch_field(const std::vector<T*>& arrays) {
  detail::PatchArrays patches = {std::vector<void*>(arrays.size())};
  // NOLINTNEXTLINE(*-const-cast): `read_only` keeps the constness
  for (std::size_t i = 0; T * array : arrays) patches.data[i++] = const_cast<std::remove_const_t<T>*>(array);
  detail::FieldSpec spec = field(static_cast<T*>(nullptr)).spec();
  spec.patches = std::make_shared<const detail::PatchArrays>(std::move(patches));
  return Field(std::move(spec));
}

/// Returns a field in which this rank's patch i has the copy of `arrays[i]` on `side`. Each of `arrays` is a
/// container in the registry, such as an `Array` or a vector. The exchange checks the containers' lengths.
template <twinmem::detail::Elements R>
Field patch_field(std::vector<R>& arrays, Side side) {
  return detail::joined_field(field(static_cast<std::ranges::range_value_t<R>*>(nullptr)), arrays,
                              [&](R& array) { return field(array, side); });
}

/// Returns a field in which this rank's patch i has the Kokkos View `arrays[i]`. The exchange checks the
/// Views' extents.
template <detail::ShapedArray A>
Field patch_field(const std::vector<A>& arrays) {
  detail::require_strided_elements<A>();
  using Pointer = decltype(arrays.front().data());
  return detail::joined_field(field(Pointer{}).components(1, ComponentAxis::Last), arrays,
                              [](const A& array) { return field(array); });
}

}  // namespace twinmem::mpi

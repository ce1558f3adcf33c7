// Strided copies as plain data; base/box_operations.hpp describes the functions. Nothing here starts the
// runtime.
#pragma once

#include <cstddef>
#include <span>
#include <vector>

#include <twinmem/export.hpp>

#include "base/bounds_tree.hpp"
#include "base/box.hpp"
#include "base/combine.hpp"
#include "base/floating_point.hpp"

namespace twinmem::detail::services {

using detail::BoundingBox;
using detail::BoundsTree;
using detail::BoxCopy;
using detail::BoxTable;
using detail::BufferRotation;
using detail::Combine;
using detail::end_of;
using detail::MaskedFloatingPoint;
using detail::max_bases;
using detail::Operands;
using detail::Place;
using detail::Reduction;
using detail::reflected;
using detail::Scalar;
using detail::scalar_bytes;
using detail::Shape;
using detail::small_box_bytes;
using detail::Source;
using detail::StridedAxis;
using detail::with_scalar;

TWINMEM_EXPORT BoxCopy simplified(const BoxCopy& box);
TWINMEM_EXPORT std::vector<StridedAxis> joined_axes(std::size_t element_bytes,
                                                    std::span<const StridedAxis> axes);
TWINMEM_EXPORT std::vector<BoxCopy> split_box(const BoxCopy& box, std::size_t most_bytes);
TWINMEM_EXPORT void find_coalesced_rows(std::span<BoxCopy> boxes);

TWINMEM_EXPORT void copy_on_host(const BoxTable& table, std::span<void* const> bases);
TWINMEM_EXPORT void reduce_on_host(const Reduction& reduction, std::span<void* const> bases);

}  // namespace twinmem::detail::services

// Strided copies as plain data; base/box_operations.hpp describes the functions. Nothing here starts the
// runtime.
#pragma once

#include <cstddef>
#include <span>
#include <vector>

#include <twinmem/export.hpp>

#include "base/box.hpp"
#include "base/box_operations.hpp"
#include "communication/bounds_tree.hpp"
#include "communication/floating_point.hpp"
#include "communication/reduction.hpp"

namespace twinmem::detail::services {

using detail::BoundingBox;
using detail::BoundsTree;
using detail::BoxCopy;
using detail::BoxTable;
using detail::BufferRotation;
using detail::Combine;
using detail::copy_on_host;
using detail::end_of;
using detail::find_coalesced_rows;
using detail::joined_axes;
using detail::MaskedFloatingPoint;
using detail::max_bases;
using detail::Operands;
using detail::Place;
using detail::reduce_on_host;
using detail::Reduction;
using detail::reflected;
using detail::Scalar;
using detail::scalar_bytes;
using detail::Shape;
using detail::simplified;
using detail::small_box_bytes;
using detail::Source;
using detail::split_box;
using detail::StridedAxis;
using detail::with_scalar;

}  // namespace twinmem::detail::services

// This header names the plain data and arithmetic that the MPI library takes from the core. None of it needs
// a device or starts the runtime.
#pragma once

#include "base/box_operations.hpp"
#include "base/host_capacity.hpp"
#include "base/internal_call_scope.hpp"
#include "base/scope_exit.hpp"
#include "base/sizes.hpp"
#include "communication/bounds_tree.hpp"
#include "communication/field_pass.hpp"
#include "communication/floating_point.hpp"
#include "communication/packing.hpp"
#include "communication/row_reduction.hpp"

namespace twinmem::mpi::detail {

using twinmem::detail::address_of;
using twinmem::detail::batch_rows;
using twinmem::detail::BoundingBox;
using twinmem::detail::BoundsTree;
using twinmem::detail::BoxCopy;
using twinmem::detail::BoxKernel;
using twinmem::detail::BoxSteps;
using twinmem::detail::BoxTable;
using twinmem::detail::BufferRotation;
using twinmem::detail::ByteRun;
using twinmem::detail::checked_product;
using twinmem::detail::Combine;
using twinmem::detail::copy_on_host;
using twinmem::detail::DefaultFloatingPoint;
using twinmem::detail::divide_up;
using twinmem::detail::Divisor;
using twinmem::detail::end_of;
using twinmem::detail::FieldPass;
using twinmem::detail::find_coalesced_rows;
using twinmem::detail::format_bytes;
using twinmem::detail::gib;
using twinmem::detail::host_capacity;
using twinmem::detail::Int128;
using twinmem::detail::InternalCallScope;
using twinmem::detail::is_transpose;
using twinmem::detail::joined_axes;
using twinmem::detail::kib;
using twinmem::detail::large_box_bytes;
using twinmem::detail::LayoutNode;
using twinmem::detail::max_bases;
using twinmem::detail::max_bytes;
using twinmem::detail::max_jobs_per_launch;
using twinmem::detail::max_reductions_per_pass;
using twinmem::detail::mib;
using twinmem::detail::Operands;
using twinmem::detail::pack_on_host;
using twinmem::detail::Packing;
using twinmem::detail::PackJob;
using twinmem::detail::PartialResult;
using twinmem::detail::PassMessages;
using twinmem::detail::PassWorkspace;
using twinmem::detail::Place;
using twinmem::detail::Range;
using twinmem::detail::reduce_on_host;
using twinmem::detail::ReducedBox;
using twinmem::detail::reflected;
using twinmem::detail::round_up;
using twinmem::detail::RowReduction;
using twinmem::detail::run_pass_on_host;
using twinmem::detail::Scalar;
using twinmem::detail::scalar_bytes;
using twinmem::detail::ScopeExit;
using twinmem::detail::Shape;
using twinmem::detail::simplified;
using twinmem::detail::small_box_bytes;
using twinmem::detail::Source;
using twinmem::detail::split_box;
using twinmem::detail::StridedAxis;
using twinmem::detail::suits_tiles;
using twinmem::detail::throw_size_overflow;
using twinmem::detail::tile_batches;
using twinmem::detail::with_scalar;

}  // namespace twinmem::mpi::detail

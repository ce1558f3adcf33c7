// Describes the enumerations of twinmem_mpi.h for the conversions in enumerations.hpp.
#pragma once

#include <twinmem/twinmem_mpi.h>
#include <twinmem/mpi.hpp>

#include "enumerations.hpp"

namespace twinmem::detail {

// A C++ enumerator that bindings/interface.toml lacks stops the build here, whatever the warning flags are.
#pragma GCC diagnostic push
#pragma GCC diagnostic error "-Wswitch"
// clang-format off
// BEGIN GENERATED cpp_enumerations mpi

template <>
inline constexpr Enumeration<Scalar> enumeration<twinmem_scalar> = {"twinmem_scalar", 9};
constexpr twinmem_scalar to_c(Scalar value) {
  switch (value) {
    case Scalar::Opaque: return TWINMEM_BYTES;
    case Scalar::Float32: return TWINMEM_FLOAT;
    case Scalar::Float64: return TWINMEM_DOUBLE;
    case Scalar::Int32: return TWINMEM_INT32;
    case Scalar::Int64: return TWINMEM_INT64;
    case Scalar::UInt32: return TWINMEM_UINT32;
    case Scalar::UInt64: return TWINMEM_UINT64;
  }
  return {};
}
static_assert(numbers_match<Scalar>(to_c, 7, 0));

template <>
inline constexpr Enumeration<mpi::Centring> enumeration<twinmem_centring> = {"twinmem_centring", 8};
constexpr twinmem_centring to_c(mpi::Centring value) {
  switch (value) {
    case mpi::Centring::Cell: return TWINMEM_CELL;
    case mpi::Centring::FaceX: return TWINMEM_FACE_X;
    case mpi::Centring::FaceY: return TWINMEM_FACE_Y;
    case mpi::Centring::EdgeZ: return TWINMEM_EDGE_Z;
    case mpi::Centring::FaceZ: return TWINMEM_FACE_Z;
    case mpi::Centring::EdgeY: return TWINMEM_EDGE_Y;
    case mpi::Centring::EdgeX: return TWINMEM_EDGE_X;
    case mpi::Centring::Vertex: return TWINMEM_VERTEX;
  }
  return {};
}
static_assert(numbers_match<mpi::Centring>(to_c, 8, 0));

template <>
inline constexpr Enumeration<mpi::ComponentAxis> enumeration<twinmem_component_axis> = {"twinmem_component_axis", 2};
constexpr twinmem_component_axis to_c(mpi::ComponentAxis value) {
  switch (value) {
    case mpi::ComponentAxis::First: return TWINMEM_COMPONENTS_FIRST;
    case mpi::ComponentAxis::Last: return TWINMEM_COMPONENTS_LAST;
  }
  return {};
}
static_assert(numbers_match<mpi::ComponentAxis>(to_c, 2, 0));

template <>
inline constexpr Enumeration<mpi::Boundary::Rule> enumeration<twinmem_boundary_rule> = {"twinmem_boundary_rule", 5};
constexpr twinmem_boundary_rule to_c(mpi::Boundary::Rule value) {
  switch (value) {
    case mpi::Boundary::Rule::Keep: return TWINMEM_KEEP;
    case mpi::Boundary::Rule::Even: return TWINMEM_EVEN;
    case mpi::Boundary::Rule::Odd: return TWINMEM_ODD;
    case mpi::Boundary::Rule::Nearest: return TWINMEM_NEAREST;
    case mpi::Boundary::Rule::Constant: return TWINMEM_CONSTANT;
  }
  return {};
}
static_assert(numbers_match<mpi::Boundary::Rule>(to_c, 5, 0));

template <>
inline constexpr Enumeration<mpi::Operation> enumeration<twinmem_operation> = {"twinmem_operation", 5};
constexpr twinmem_operation to_c(mpi::Operation value) {
  switch (value) {
    case mpi::Operation::Forward: return TWINMEM_FORWARD;
    case mpi::Operation::ReverseSum: return TWINMEM_REVERSE_SUM;
    case mpi::Operation::ReverseMin: return TWINMEM_REVERSE_MIN;
    case mpi::Operation::ReverseMax: return TWINMEM_REVERSE_MAX;
    case mpi::Operation::SharedSum: return TWINMEM_SHARED_SUM;
  }
  return {};
}
static_assert(numbers_match<mpi::Operation>(to_c, 5, 0));

template <>
inline constexpr Enumeration<mpi::Reduce> enumeration<twinmem_reduce> = {"twinmem_reduce", 4};
constexpr twinmem_reduce to_c(mpi::Reduce value) {
  switch (value) {
    case mpi::Reduce::Sum: return TWINMEM_SUM;
    case mpi::Reduce::Min: return TWINMEM_MIN;
    case mpi::Reduce::Max: return TWINMEM_MAX;
  }
  return {};
}
static_assert(numbers_match<mpi::Reduce>(to_c, 3, 0));

template <>
inline constexpr Enumeration<std::optional<Transport>> enumeration<twinmem_transport> = {"twinmem_transport", 6};
constexpr twinmem_transport to_c(Transport value) {
  switch (value) {
    case Transport::Auto: return TWINMEM_TRANSPORT_AUTO;
    case Transport::Staged: return TWINMEM_TRANSPORT_STAGED;
    case Transport::Direct: return TWINMEM_TRANSPORT_DIRECT;
    case Transport::Ipc: return TWINMEM_TRANSPORT_IPC;
    case Transport::Nccl: return TWINMEM_TRANSPORT_NCCL;
  }
  return {};
}
static_assert(numbers_match<Transport>(to_c, 5, 1));

template <>
inline constexpr Enumeration<twinmem_mesh_form> enumeration<twinmem_mesh_form> = {"twinmem_mesh_form", 4};

// END GENERATED
// clang-format on
#pragma GCC diagnostic pop

}  // namespace twinmem::detail

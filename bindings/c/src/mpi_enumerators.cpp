// The C calls convert enumerators by their numbers. This file stops the build if the two languages disagree.
#include "mpi_handles.hpp"

namespace twinmem::detail {

static_assert(same_numbers({TWINMEM_BYTES, TWINMEM_FLOAT, TWINMEM_DOUBLE, TWINMEM_INT32, TWINMEM_INT64,
                            TWINMEM_UINT32, TWINMEM_UINT64},
                           {Scalar::Opaque, Scalar::Float32, Scalar::Float64, Scalar::Int32, Scalar::Int64,
                            Scalar::UInt32, Scalar::UInt64}));
static_assert(same_numbers({TWINMEM_CELL, TWINMEM_FACE_X, TWINMEM_FACE_Y, TWINMEM_FACE_Z, TWINMEM_EDGE_X,
                            TWINMEM_EDGE_Y, TWINMEM_EDGE_Z, TWINMEM_VERTEX},
                           {mpi::Centring::Cell, mpi::Centring::FaceX, mpi::Centring::FaceY,
                            mpi::Centring::FaceZ, mpi::Centring::EdgeX, mpi::Centring::EdgeY,
                            mpi::Centring::EdgeZ, mpi::Centring::Vertex}));
static_assert(same_numbers({TWINMEM_COMPONENTS_FIRST, TWINMEM_COMPONENTS_LAST},
                           {mpi::ComponentAxis::First, mpi::ComponentAxis::Last}));
static_assert(same_numbers({TWINMEM_FORWARD, TWINMEM_REVERSE_SUM, TWINMEM_REVERSE_MIN, TWINMEM_REVERSE_MAX,
                            TWINMEM_SHARED_SUM},
                           {mpi::Operation::Forward, mpi::Operation::ReverseSum, mpi::Operation::ReverseMin,
                            mpi::Operation::ReverseMax, mpi::Operation::SharedSum}));
static_assert(same_numbers({TWINMEM_SUM, TWINMEM_MIN, TWINMEM_MAX},
                           {mpi::Reduce::Sum, mpi::Reduce::Min, mpi::Reduce::Max}));
static_assert(same_numbers({TWINMEM_TRANSPORT_AUTO, TWINMEM_TRANSPORT_STAGED, TWINMEM_TRANSPORT_DIRECT,
                            TWINMEM_TRANSPORT_IPC, TWINMEM_TRANSPORT_NCCL},
                           {Transport::Auto, Transport::Staged, Transport::Direct, Transport::Ipc,
                            Transport::Nccl},
                           1));

}  // namespace twinmem::detail

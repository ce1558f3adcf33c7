#pragma once

#include <mpi.h>

#include <cstddef>
#include <cstdint>
#include <twinmem/export.hpp>
#include <twinmem/mpi/plan.hpp>

namespace twinmem::mpi {

/// How `bind_allreduce` combines the ranks' values.
enum class Reduce : std::uint8_t { Sum, Min, Max };

namespace detail {
TWINMEM_EXPORT BoundExchange bind_allreduce(MPI_Comm comm, const Field& values, Reduce reduce,
                                            const PlanOptions& options);
}  // namespace detail

/// Each run replaces `values`, on the device or the host, by their reductions over all ranks. Every rank gets
/// the same bits, on every run and transport with as many ranks. Integer sums wrap, and a NaN wins every
/// comparison. Complex numbers have only a sum. Collective; throws on every rank if the ranks differ in the
/// type, the count or the reduction, or if the type does not have that reduction.
template <class T>
[[nodiscard]] BoundExchange bind_allreduce(MPI_Comm comm, T* values, std::size_t count, Reduce reduce,
                                           const PlanOptions& options = {}) {
  static_assert(
      twinmem::detail::scalar_of<T>() != twinmem::detail::Scalar::Opaque,
      "bind_allreduce takes float, double, integers of 32 or 64 bits, and arrays or complex numbers "
      "of those");
  return detail::bind_allreduce(comm, field(values).components(count, ComponentAxis::First), reduce, options);
}

}  // namespace twinmem::mpi

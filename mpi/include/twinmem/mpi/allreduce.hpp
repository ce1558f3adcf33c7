// Declares `bind_allreduce`, a reproducible allreduce that is set up once and run many times.
#pragma once

#include <mpi.h>

#include <cstddef>
#include <cstdint>
#include <twinmem/export.hpp>
#include <twinmem/mpi/plan.hpp>

namespace twinmem::mpi {

/// Selects how `bind_allreduce` combines the ranks' values.
enum class Reduce : std::uint8_t { Sum, Min, Max };

namespace detail {
TWINMEM_EXPORT BoundExchange bind_allreduce(MPI_Comm comm, const Field& values, Reduce reduce,
                                            const PlanOptions& options);
}  // namespace detail

/// Returns an exchange that, on each run, replaces the `count` elements at `values` by their reductions over
/// all ranks of `comm`. `reduce` selects the reduction, and `options` the transport and the timeout. The
/// values may be on the device or the host. For a given number of ranks, every rank gets the same bits on
/// every run and transport. Integer sums wrap, and a NaN wins every comparison. Complex numbers support only
/// `Sum`.
///
/// The call is collective. It throws on every rank if the ranks differ in the type, the count or the
/// reduction, or if the type does not support the reduction.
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

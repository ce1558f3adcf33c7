// What the C handles point to. The Fortran module shares them.
#pragma once

#include <memory>
#include <span>

#include <twinmem/twinmem_mpi.h>
#include <twinmem/mpi.hpp>

#include "crossing.hpp"

// NOLINTBEGIN(readability-identifier-naming): the names are C's
struct twinmem_request_object : twinmem::mpi::Request {
  using Request::operator=;
};
struct twinmem_halo_plan_object : twinmem::mpi::HaloPlan {
  using HaloPlan::HaloPlan;
};
struct twinmem_exchange_object : twinmem::mpi::Exchange {
  using Exchange::operator=;
};
// NOLINTEND(readability-identifier-naming)

namespace twinmem::detail {

/// With no `begun`, the whole exchange.
inline void exchange_for_c(twinmem_halo_plan plan, std::span<const mpi::Field> fields,
                           const twinmem_exchange_options* given, twinmem_exchange* begun) {
  mpi::ExchangeOptions options;
  if (given != nullptr) {
    options = {given->depth == 0 ? std::nullopt : std::optional(given->depth), given->stream,
               enumerator(given->operation, mpi::Operation::ReverseMax, "twinmem_operation")};
  }
  if (begun == nullptr) return required(plan, "plan").exchange(fields, options);
  auto exchange = std::make_unique<twinmem_exchange_object>();
  *exchange = required(plan, "plan").begin(fields, options);
  *begun = exchange.release();
}

}  // namespace twinmem::detail

// What the C handles point to. The Fortran module shares them.
#pragma once

#include <memory>
#include <optional>
#include <span>
#include <vector>

#include <twinmem/twinmem_mpi.h>
#include <twinmem/mpi.hpp>

#include "crossing.hpp"

// NOLINTBEGIN(readability-identifier-naming): the names are C's
struct twinmem_request_object : twinmem::mpi::Request {
  using Request::operator=;
};
struct twinmem_halo_plan_object {
  struct Plan : twinmem::mpi::HaloPlan {
    using HaloPlan::HaloPlan;
    using HaloPlan::note_refusal;
  };
  std::optional<Plan> made;  // so that the object can be allocated before the ranks make the plan together
};
struct twinmem_exchange_object : twinmem::mpi::Exchange {
  using Exchange::operator=;
};
// NOLINTEND(readability-identifier-naming)

namespace twinmem::detail {

inline twinmem_halo_plan_object::Plan& plan_from(twinmem_halo_plan plan) {
  return *required(plan, "plan").made;
}

/// Runs what this rank must do before it can call a `HaloPlan`'s constructor. If that throws, so does every
/// rank.
template <class Work>
void before_making_plan(MPI_Comm comm, const Work& work) {
  try {
    work();
  } catch (...) {
    mpi::detail::fail_to_make_halo_plan(comm);
  }
}

/// `field_at` converts the field at a position. With no `begun`, it runs the whole exchange.
template <class FieldAt>
void exchange_for_c(twinmem_halo_plan handle, std::size_t count, const FieldAt& field_at,
                    const twinmem_exchange_options* given, twinmem_exchange* begun) {
  auto& plan = plan_from(handle);
  mpi::ExchangeOptions options;
  std::vector<mpi::Field> fields;
  std::unique_ptr<twinmem_exchange_object> exchange;
  try {
    if (given != nullptr) {
      options = {given->depth == 0 ? std::nullopt : std::optional(given->depth), given->stream,
                 enumerator(given->operation, mpi::Operation::ReverseMax, "twinmem_operation")};
    }
    mpi::detail::require_field_count(count);
    while (fields.size() < count) fields.push_back(field_at(fields.size()));
    if (begun != nullptr) exchange = std::make_unique<twinmem_exchange_object>();
  } catch (...) {
    plan.note_refusal();
    throw;
  }
  if (begun == nullptr) return plan.exchange(fields, options);
  *exchange = plan.begin(fields, options);
  *begun = exchange.release();
}

}  // namespace twinmem::detail

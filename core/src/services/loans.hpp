// Pooled memory that stands in for the CUDA driver's own, in a program that does not know of it. Using these
// leaves the program free to call `initialize` later, with any settings.
#pragma once

#include <cstddef>
#include <optional>
#include <string_view>
#include <twinmem/export.hpp>
#include <twinmem/types.hpp>

#include "backend/stream_ref.hpp"

namespace twinmem::detail::services {

/// Memory on the current device, or pinned memory. Null if the driver had better serve: there is no room in
/// the budget, pooling is off, the backend is not `cuda`, or it is for a pool or a `Graph`.
TWINMEM_EXPORT void* lend(Side side, std::size_t bytes, std::size_t alignment);

struct LoanTerms {
  const void* first;
  Side side;
  bool starts_allocation;  ///< of the driver, so that an IPC handle opens at `first`
};

/// Takes any address in it.
TWINMEM_EXPORT std::optional<LoanTerms> loan_at(const void* ptr);
/// Whether a pool holds the address, in use or not.
TWINMEM_EXPORT bool is_pooled(const void* ptr);
/// Does nothing unless a loan starts there.
TWINMEM_EXPORT void label_loan(const void* first, std::string_view label);

// These take a loan's first byte, and give false if it has ended.
/// Waits for the device first.
TWINMEM_EXPORT bool end_loan(const void* first);
/// The last use is ordered on `stream`; with none, it may be on any.
TWINMEM_EXPORT bool end_loan_after(const void* first, NativeStream stream);

/// Before the current device is reset: ends its loans, and empties the pools.
TWINMEM_EXPORT void end_loans_on_device();
/// Gives the driver all that the pools can spare.
TWINMEM_EXPORT void trim_lenders();
/// How much of the current device's memory that would be, at least.
TWINMEM_EXPORT std::size_t spare_device_bytes();

/// The direction of a copy between pageable memory and a loan on the device, if `copy_loan` would be faster
/// than the driver.
TWINMEM_EXPORT std::optional<Side> faster_crossing(const void* to, const void* from, std::size_t bytes);
/// It is ordered after nothing, and complete on return.
TWINMEM_EXPORT void copy_loan(Side towards, void* to, const void* from, std::size_t bytes);

}  // namespace twinmem::detail::services

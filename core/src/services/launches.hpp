// Work for the device.
#pragma once

#include <cstddef>
#include <span>

#include <twinmem/export.hpp>
#include <twinmem/types.hpp>

#include "communication/partition.hpp"
#include "services/boxes.hpp"
#include "services/streams.hpp"

namespace twinmem::detail::services {

using detail::Bucket;
using detail::Coordinates;
using detail::Departure;
using detail::Partition;

// One launch each. Their tables are in device memory, and stay in place until the stream has passed them.

TWINMEM_EXPORT void launch_copies(const BoxTable& table, std::span<void* const> bases,
                                  const StreamRef& stream);
/// It writes at most `values` numbers.
TWINMEM_EXPORT void launch_reduction(const Reduction& reduction, std::size_t values,
                                     std::span<void* const> bases, const StreamRef& stream);

/// A few launches. With no stream it runs on the host.
TWINMEM_EXPORT void run_partition(const Partition& partition, const StreamRef& stream);

/// A copy between host memory and one device's.
struct Crossing {
  Side towards;
  int device;
  Copy copy;
  bool host_is_pinned = false;
};

/// With a stream, it is ordered on it. With none, it is ordered after nothing and complete on return.
TWINMEM_EXPORT void copy_across(const Crossing& crossing, const StreamRef& stream = {});

}  // namespace twinmem::detail::services

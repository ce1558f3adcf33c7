// Declares the controls of the `sim` backend. Each of them throws `Error` on any other backend.
#pragma once

#include <cstddef>
#include <cstdint>
#include <vector>

#include <twinmem/export.hpp>
#include <twinmem/types.hpp>

namespace twinmem::sim {

/// Classifies the driver calls that the simulated device counts, and that it can be told to fail.
enum class Call : std::uint8_t {
  Allocate,       ///< The call allocates or pins memory. An injected failure looks like a lack of memory.
  Copy,           ///< The call copies memory.
  Launch,         ///< The call launches one of twinmem's kernels, the work of `enqueue`, or a graph.
  Event,          ///< The call records an event, or makes a stream wait for one.
  Wait,           ///< The host waits for a stream or an event.
  WaitForDevice,  ///< The host waits for the whole device.
  Share,          ///< The call makes or opens memory for the `ipc` transport.
  Hint,           ///< The call prefetches managed memory, or gives advice about it.
  Flag            ///< The call makes a stream write a flag, or wait for one.
};

/// Describes which calls the simulated device is to fail.
struct Failure {
  Call call;              ///< Calls of this kind fail.
  std::size_t after = 0;  ///< This many calls of that kind succeed first.
  std::size_t times = 1;  ///< This many calls of that kind then fail.
};

/// Makes the simulated device fail the calls that `failure` describes. This replaces any failure that is
/// still pending for the same kind of call.
TWINMEM_EXPORT void inject(const Failure& failure);

/// Returns how many calls of the kind `call` the simulated device has received.
TWINMEM_EXPORT std::size_t calls(Call call);

/// Returns the advice in force for the page that contains `ptr`.
TWINMEM_EXPORT std::vector<Advice> advice_at(const void* ptr);

}  // namespace twinmem::sim

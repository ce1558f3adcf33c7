// Controls for the `sim` backend. On any other backend they throw `Error`.
#pragma once

#include <cstddef>
#include <cstdint>
#include <vector>

#include <twinmem/export.hpp>
#include <twinmem/types.hpp>

namespace twinmem::sim {

/// The kinds of call that the simulated device counts, and can fail.
enum class Call : std::uint8_t {
  Allocate,  ///< taking or pinning memory; fails as out of memory
  Copy,
  Launch,  ///< twinmem's own kernels, `enqueue`, and a graph's launch
  Event,   ///< recording an event, or making a stream wait for one
  Wait,    ///< the host waiting for a stream or an event
  WaitForDevice,
  Share,  ///< making or opening memory for the `ipc` transport
  Hint,   ///< prefetching or advising managed memory
  Flag    ///< making a stream raise a flag, or wait for one
};

/// Calls that are to fail.
struct Failure {
  Call call;              ///< their kind
  std::size_t after = 0;  ///< calls of that kind that still succeed
  std::size_t times = 1;  ///< calls that then fail
};

/// Plans a failure. Replaces any failure still planned for the same kind of call.
TWINMEM_EXPORT void inject(const Failure& failure);

/// How many calls of a kind the device has been given.
TWINMEM_EXPORT std::size_t calls(Call call);

/// The advice in force on the page that holds `ptr`.
TWINMEM_EXPORT std::vector<Advice> advice_at(const void* ptr);

}  // namespace twinmem::sim

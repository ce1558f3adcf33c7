#pragma once

#include <cstddef>
#include <cstdint>
#include <span>

#include "core/runtime.hpp"

namespace twinmem::mpi::detail {

/// Holds one step of an exchange, such as its packing: kernels for the fields on the device, and loops for
/// those on the host. The two sides do not depend on each other.
class Launches {
 public:
  virtual ~Launches() = default;

  /// Returns the name of the step on the timeline.
  virtual std::string_view name() const = 0;
  virtual bool has_work(std::size_t chunk, Side side) const = 0;
  /// Runs one chunk's launches for the fields on one side. Only launches on the device use `stream`. If
  /// messages have three buffers, the launches read the count of `rounds` as they run. The stream writes the
  /// `completion` flag after the last launch, which must be a copy on the device.
  virtual void run(std::size_t chunk, Side side, std::span<void* const> bases, const StreamRef& stream,
                   const std::uint64_t* rounds, const CompletionFlag& completion) const = 0;
  /// Returns the size of the tables that the launches read.
  virtual std::size_t bytes() const = 0;
  /// Frees the device's copy of those tables, which no stream uses any more.
  virtual void release_idle() noexcept = 0;

 protected:
  Launches() = default;
  Launches(const Launches&) = default;
  Launches(Launches&&) = default;
  Launches& operator=(const Launches&) = default;
  Launches& operator=(Launches&&) = default;
};

}  // namespace twinmem::mpi::detail

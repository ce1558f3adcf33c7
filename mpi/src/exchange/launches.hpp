#pragma once

#include <cstddef>
#include <cstdint>
#include <span>

#include "core/runtime.hpp"

namespace twinmem::mpi::detail {

/// Holds the packing or the unpacking of an exchange: kernels for the fields on the device, and loops for
/// those on the host. The two sides do not depend on each other.
class Launches {
 public:
  Launches() = default;
  Launches(const Launches&) = delete;
  Launches& operator=(const Launches&) = delete;
  virtual ~Launches() = default;

  /// Returns the name of the step on the timeline.
  virtual std::string_view name() const = 0;
  /// Returns true if the step has only kernels, which may be so short that launching them takes most of its
  /// time.
  virtual bool is_small() const = 0;
  virtual bool has_work(std::size_t chunk, Side side) const = 0;
  /// Runs one chunk's launches for the fields on one side. Only launches on the device use `stream`. If
  /// messages have three buffers, the launches read the count of `rounds` as they run. The stream writes the
  /// `completion` flag after the last launch.
  virtual void run(std::size_t chunk, Side side, std::span<void* const> bases, const StreamRef& stream,
                   const std::uint64_t* rounds, const CompletionFlag& completion) const = 0;
  /// Returns the size of the tables that the launches read.
  virtual std::size_t bytes() const = 0;
  /// Frees the device's copy of those tables, which no stream uses any more.
  virtual void release_idle() noexcept = 0;
};

}  // namespace twinmem::mpi::detail

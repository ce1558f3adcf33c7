#pragma once

#include <cstddef>
#include <memory>
#include <span>

#include <twinmem/export.hpp>
#include <twinmem/types.hpp>

#include "services/streams.hpp"

namespace twinmem::detail {
class Scratch;
}  // namespace twinmem::detail

namespace twinmem::detail::services {

/// Pooled memory outside the registry. If it is simply dropped, any stream may still be using it.
class TWINMEM_EXPORT ScratchMemory {
 public:
  // These functions throw `OutOfMemory`.
  /// Returns pinned or device memory that no budget counts, so that users' arrays cannot starve messages.
  static ScratchMemory for_messages(Side side, std::size_t bytes, int device);
  static ScratchMemory pinned(std::size_t bytes, int device) {
    return for_messages(Side::Host, bytes, device);
  }
  static ScratchMemory on_device(std::size_t bytes, int device);
  /// A copy in device memory, complete on return.
  static ScratchMemory uploaded(std::span<const std::byte> bytes, int device);
  /// Returns device memory that is zero.
  static ScratchMemory zeroed_on_device(std::size_t bytes, int device);

  ScratchMemory();
  ScratchMemory(ScratchMemory&& other) noexcept;
  ScratchMemory& operator=(ScratchMemory&& other) noexcept;
  ~ScratchMemory();

  std::byte* data() const;
  std::size_t bytes() const { return memory_ ? bytes_ : 0; }

  // Each of these leaves it empty.
  void release_idle() noexcept;
  void release_after(const StreamRef& last_use) noexcept;
  /// For memory that someone else may still write at any time.
  void abandon() noexcept;

 private:
  ScratchMemory(Scratch memory, std::size_t bytes);

  std::unique_ptr<Scratch> memory_;
  std::size_t bytes_ = 0;
};

/// While this object lives, a pool that has nothing ready for this thread takes new memory from the driver
/// before it waits for a stream.
class TWINMEM_EXPORT GrowPoolsBeforeWaiting {
 public:
  GrowPoolsBeforeWaiting() noexcept;
  GrowPoolsBeforeWaiting(const GrowPoolsBeforeWaiting&) = delete;
  GrowPoolsBeforeWaiting& operator=(const GrowPoolsBeforeWaiting&) = delete;
  ~GrowPoolsBeforeWaiting();

 private:
  bool before_;
};

}  // namespace twinmem::detail::services

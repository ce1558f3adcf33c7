// Declares `attach` and `detach`, which manage the pointers inside mirrored structs.
#pragma once

#include <twinmem/export.hpp>

namespace twinmem {

namespace detail {
TWINMEM_EXPORT void attach_member(const void* member);
TWINMEM_EXPORT void detach_member(const void* member);
}  // namespace detail

/// Attaches the pointer at `member`, so that it holds its target's host address on the host and its target's
/// device address on the device. The pointer must lie in a block with two sides, and must point into another
/// block, which is its target. It stays attached through syncs in either direction and resizes of either
/// block.
///
/// The host may later point it at another block, which becomes the target. The device's copy of the pointer
/// is then updated at the next sync or access towards the device, or when the old or the new target is
/// resized.
///
/// The call waits for the device. It gives the target a mirror that cannot be evicted, but does not copy the
/// target's contents. Throws `InvalidPointer` if `member` is not in a block with two sides, or does not point
/// into a block that the device can use. Throws `Error` inside a `Graph`, or if a CUDA capture of your own
/// has synced the pointer.
template <class T>
void attach(T* const* member) {
  detail::attach_member(static_cast<const void*>(member));
}

/// Makes the pointer at `member` plain data again, with the host's value on both sides. Releasing the block
/// that holds the pointer also detaches it. The call waits for the device. Throws `InvalidPointer` if the
/// pointer is not attached, and `Error` inside a `Graph`.
template <class T>
void detach(T* const* member) {
  detail::detach_member(static_cast<const void*>(member));
}

}  // namespace twinmem

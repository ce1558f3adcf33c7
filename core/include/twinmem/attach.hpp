// Pointers inside mirrored structs.
#pragma once

#include <twinmem/export.hpp>

namespace twinmem {

namespace detail {
TWINMEM_EXPORT void attach_member(const void* member);
TWINMEM_EXPORT void detach_member(const void* member);
}  // namespace detail

/// `member` lies in a block with two sides, and points into another block, its target. From now on each
/// side's copy of it holds that side's address, through syncs in either direction and resizes of either
/// block. The host may point it at another block, which is its target from then on. The device's copy is
/// updated at the next sync or access towards the device, or when the old or the new target is resized.
///
/// It waits for the device, gives the target a mirror, and keeps that from eviction. It copies none of the
/// target. Throws `InvalidPointer` if the member is in no such block, or points at none that the device can
/// use, and `Error` if a capture of the program's own has synced it.
template <class T>
void attach(T* const* member) {
  detail::attach_member(static_cast<const void*>(member));
}

/// Makes it plain data again, with the host's value on both sides. It waits for the device, and throws
/// `InvalidPointer` if the member is not attached. Releasing the member's own block detaches it too.
template <class T>
void detach(T* const* member) {
  detail::detach_member(static_cast<const void*>(member));
}

}  // namespace twinmem

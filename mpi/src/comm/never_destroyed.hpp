#pragma once

#include <array>
#include <cstddef>
#include <new>

namespace twinmem::mpi::detail {

/// Returns the process's one object of type `T`. The object takes no memory from the heap, and is never
/// destroyed, since plans may be static objects too.
template <class T>
T& never_destroyed() noexcept {
  alignas(T) static std::array<std::byte, sizeof(T)> storage;
  static T* const object = new (storage.data()) T;
  return *object;
}

}  // namespace twinmem::mpi::detail

#pragma once

#include <memory>
#include <mutex>
#include <new>
#include <vector>

namespace twinmem::mpi::detail {

/// For what MPI may still read or write although nobody will wait for it.
template <class T>
void keep_for_ever(std::unique_ptr<T> object) noexcept {
  T* const kept = object.release();
  try {
    // A list, only so that leak checkers stay quiet.
    static auto* const list = new std::vector<T*>;
    static constinit std::mutex mutex;
    const std::scoped_lock lock(mutex);
    list->push_back(kept);
  } catch (const std::bad_alloc&) {  // NOLINT(bugprone-empty-catch)
  }
}

}  // namespace twinmem::mpi::detail

#pragma once

#include <list>
#include <mutex>
#include <utility>

namespace twinmem::mpi::detail {

/// For what MPI may still read or write although nobody will wait for it. The result never moves or dies.
template <class T>
T* keep_for_ever(T value) {
  static auto* const kept = new std::list<T>;
  static constinit std::mutex mutex;
  const std::scoped_lock lock(mutex);
  return &kept->emplace_back(std::move(value));
}

}  // namespace twinmem::mpi::detail

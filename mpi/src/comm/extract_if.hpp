#pragma once

#include <list>

namespace twinmem::mpi::detail {

/// Moves the wanted elements of a list into a new list. It allocates nothing.
template <class T, class Predicate>
std::list<T> extract_if(std::list<T>& from, const Predicate& wanted) noexcept {
  std::list<T> found;
  for (auto next = from.begin(); next != from.end();) {
    if (const auto one = next++; wanted(*one)) found.splice(found.end(), from, one);
  }
  return found;
}

}  // namespace twinmem::mpi::detail

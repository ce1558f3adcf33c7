#pragma once

#include <cstddef>
#include <functional>

#include <twinmem/types.hpp>

namespace twinmem {

/// Stands for an OpenACC or OpenMP runtime, whose present table maps host addresses to device addresses.
class Directives {
 public:
  Directives() = default;
  Directives(const Directives&) = delete;
  Directives& operator=(const Directives&) = delete;
  virtual ~Directives() = default;

  /// Returns the runtime's own mirror of an array, or null. Throws `Error` if only a part of the array is
  /// present.
  virtual void* mirror_of(void* host, std::size_t bytes) const = 0;
  /// Enters a block that has both sides in the table, or throws `Error`. Returns a function that removes the
  /// block again on any thread, or an empty function if the table already had the block.
  virtual std::function<void()> map(const Block& block) const = 0;
};

}  // namespace twinmem

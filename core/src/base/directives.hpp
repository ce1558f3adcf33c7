#pragma once

#include <cstddef>
#include <functional>

#include <twinmem/types.hpp>

namespace twinmem {

/// A runtime with its own table of which device address stands for which host address.
class Directives {
 public:
  Directives() = default;
  Directives(const Directives&) = delete;
  Directives& operator=(const Directives&) = delete;
  virtual ~Directives() = default;

  /// The mirror that it has made of an array; null if it has none. Throws `Error` if it has only a part.
  virtual void* mirror_of(void* host, std::size_t bytes) const = 0;
  /// Enters a block that has both sides, or throws `Error`. It gives what takes the block out again, on any
  /// thread; nothing if the table was right already.
  virtual std::function<void()> map(const Block& block) const = 0;
};

}  // namespace twinmem

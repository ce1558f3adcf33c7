// The array and the kernel that the tests of events and graphs share.
#pragma once

#include "support/support.hpp"

namespace twinmem::test {

using Cells = Array<std::uint8_t>;

inline void add_one(std::uint8_t* cells, std::size_t count, Stream stream) {
  launch({cells, cells, count, 1, 1}, stream);
}

}  // namespace twinmem::test

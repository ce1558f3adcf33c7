#pragma once

#include <cstddef>

#include "base/range.hpp"
#include "registry/block_view.hpp"

namespace twinmem::detail {

/// A checked range of a block.
struct Target {
  BlockView block;
  Range range;
};

/// Memory that one of the library's operations reads or writes, twinmem's or not. The address says the side.
struct Operand {
  std::byte* data = nullptr;
  Side side = Side::Host;
  HostMemory host_memory = HostMemory::Unknown;
  int device = 0;
  Target target = {};  ///< its block is empty for foreign memory

  /// Kernels take it for device memory, but the driver copies it as pageable memory, ahead of the stream.
  bool in_system_memory() const { return target.block && target.block.placement.kind == AllocKind::System; }
};

}  // namespace twinmem::detail

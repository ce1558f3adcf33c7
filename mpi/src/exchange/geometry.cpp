#include "exchange/geometry.hpp"

namespace twinmem::mpi::detail {

const std::uint32_t* Geometry::locate(Side side, std::span<const std::uint32_t> table) {
  if (side == Side::Host) return table.data();
  ScratchMemory& copy = tables_on_device_[table.data()];
  if (copy.data() == nullptr) copy = ScratchMemory::uploaded(std::as_bytes(table), device_);
  return reinterpret_cast<const std::uint32_t*>(copy.data());
}

}  // namespace twinmem::mpi::detail

#include "exchange/device_pattern.hpp"

namespace twinmem::mpi::detail {

const std::uint32_t* DevicePattern::index_list_address(Side side, std::span<const std::uint32_t> list) {
  if (side == Side::Host) return list.data();
  ScratchMemory& copy = lists_on_device_[list.data()];
  if (copy.data() == nullptr) copy = upload_to_scratch(std::as_bytes(list), device_);
  return reinterpret_cast<const std::uint32_t*>(copy.data());
}

}  // namespace twinmem::mpi::detail

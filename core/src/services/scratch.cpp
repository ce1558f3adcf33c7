#include "services/scratch.hpp"

#include "services/launches.hpp"

namespace twinmem::detail::services {

ScratchMemory upload_to_scratch(std::span<const std::byte> bytes, int device) {
  ScratchMemory memory = runtime().scratch.on_device(bytes.size(), device);
  if (!bytes.empty()) copy_across({Side::Device, device, {memory.data(), bytes.data(), bytes.size()}});
  return memory;
}

}  // namespace twinmem::detail::services

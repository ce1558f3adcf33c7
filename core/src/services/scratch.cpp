#include "services/scratch.hpp"

#include "front/runtime.hpp"
#include "services/launches.hpp"

namespace twinmem::detail::services {

ScratchMemory::ScratchMemory() = default;
ScratchMemory::ScratchMemory(Scratch memory, std::size_t bytes)
    : memory_(std::make_unique<Scratch>(std::move(memory))), bytes_(bytes) {}
ScratchMemory::ScratchMemory(ScratchMemory&& other) noexcept = default;
ScratchMemory& ScratchMemory::operator=(ScratchMemory&& other) noexcept = default;
ScratchMemory::~ScratchMemory() = default;

ScratchMemory ScratchMemory::for_messages(Side side, std::size_t bytes, int device) {
  return {runtime().scratch.outside_budget(side == Side::Host ? Space::Pinned : Space::Device, bytes, device),
          bytes};
}

ScratchMemory ScratchMemory::on_device(std::size_t bytes, int device) {
  return {runtime().scratch.on_device(bytes, device), bytes};
}

ScratchMemory ScratchMemory::uploaded(std::span<const std::byte> bytes, int device) {
  ScratchMemory memory = on_device(bytes.size(), device);
  if (!bytes.empty()) copy_across({Side::Device, device, {memory.data(), bytes.data(), bytes.size()}});
  return memory;
}

ScratchMemory ScratchMemory::zeroed_on_device(std::size_t bytes, int device) {
  return uploaded(std::vector<std::byte>(bytes), device);
}

std::byte* ScratchMemory::data() const { return memory_ ? memory_->data() : nullptr; }

void ScratchMemory::release_idle() noexcept {
  if (memory_) memory_->release_idle();
  memory_.reset();
}

void ScratchMemory::release_after(const StreamRef& last_use) noexcept {
  if (memory_) memory_->release_after(last_use);
  memory_.reset();
}

void ScratchMemory::abandon() noexcept {
  if (memory_) memory_->abandon();
  memory_.reset();
}

GrowPoolsBeforeWaiting::GrowPoolsBeforeWaiting() noexcept
    : before_(std::exchange(Pool::grows_before_waiting(), true)) {}

GrowPoolsBeforeWaiting::~GrowPoolsBeforeWaiting() { Pool::grows_before_waiting() = before_; }

}  // namespace twinmem::detail::services

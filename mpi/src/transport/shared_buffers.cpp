#include "transport/shared_buffers.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <bit>

#include <twinmem/error.hpp>

namespace twinmem::mpi::detail {

bool DeviceBuffer::allocate(std::size_t bytes, int device, bool shared) {
  // Below this, the driver packs several allocations into one block, which a handle would expose whole.
  constexpr std::size_t driver_block = 2 * mib;
  Runtime& core = runtime();
  // A quarter of a power of two, so that growing a little at a time does not allocate each time.
  State state = {
      nullptr, round_up(bytes, std::max(driver_block, std::bit_floor(bytes) / 4)), device, shared, {}};
  core.streams.note_used(device);
  state.data = static_cast<std::byte*>(
      shared ? core.backend->communication().allocate_shared(state.bytes, device, state.handle)
             : core.backend->memory().allocate(Space::Device, state.bytes, device));
  if (state.data == nullptr) return false;
  state_ = state;
  core.pools.count_unpooled(static_cast<std::ptrdiff_t>(state_.bytes));
  return true;
}

DeviceBuffer::DeviceBuffer(std::size_t bytes, int device) {
  const auto attempt = [&] { return allocate(bytes, device, true); };
  if (attempt() || runtime().reclaimer.make_room(device, bytes, attempt)) return;
  throw_out_of_memory(
      {MemoryType::Device, bytes},
      fmt::format(
          "twinmem: no room on device {} for a halo buffer of {}; TWINMEM_TRANSPORT=staged needs none",
          device, format_bytes(bytes)));
}

DeviceBuffer DeviceBuffer::shared_if_possible(std::size_t bytes, int device) {
  DeviceBuffer buffer;
  if (buffer.allocate(bytes, device, true)) return buffer;
  // Evict nothing if it is sharing that fails.
  const auto has_room = [&] { return DeviceBuffer().allocate(bytes, device, false); };
  if (!has_room() && runtime().reclaimer.make_room(device, bytes, has_room))
    buffer.allocate(bytes, device, true);
  return buffer;
}

DeviceBuffer::~DeviceBuffer() {
  if (state_.data == nullptr) return;
  Runtime& runtime = detail::runtime();
  if (state_.shared) {
    runtime.backend->communication().deallocate_shared(state_.data, state_.device);
  } else {
    runtime.backend->memory().deallocate(Space::Device, state_.data, state_.bytes, state_.device);
  }
  runtime.pools.count_unpooled(-static_cast<std::ptrdiff_t>(state_.bytes));
}

void DeviceBuffer::keep_for_ever() noexcept {
  runtime().pools.count_unpooled(-static_cast<std::ptrdiff_t>(std::exchange(state_, {}).bytes));
}

void CloseMapping::operator()(std::byte* memory) const noexcept {
  runtime().backend->communication().close_shared(memory, device);
}

PeerMapping map_peer_buffer(const SharedHandle& handle, int device) {
  return {static_cast<std::byte*>(runtime().backend->communication().open_shared(handle, device)), {device}};
}

SharedPages::SharedPages(std::unique_ptr<SharedMemory> memory, int device)
    : memory_(std::move(memory)), device_(device) {}

std::unique_ptr<SharedPages> SharedPages::pinned(std::unique_ptr<SharedMemory> memory, int device) {
  if (!memory) return nullptr;
  const std::span<std::byte> bytes = memory->bytes();
  std::unique_ptr<SharedPages> pages(new SharedPages(std::move(memory), device));
  if (runtime().backend->memory().pin(bytes.data(), bytes.size(), device) != Pinning::Done) return nullptr;
  pages->data_ = bytes.data();
  return pages;
}

std::unique_ptr<SharedPages> SharedPages::create(std::size_t bytes, int device) {
  return pinned(SharedMemory::create(bytes), device);
}

std::unique_ptr<SharedPages> SharedPages::open(const SharedHandle& handle, int device) {
  return pinned(SharedMemory::open(handle), device);
}

SharedPages::~SharedPages() {
  if (data_ != nullptr) runtime().backend->memory().unpin(data_, device_);
}

const SharedHandle& SharedPages::handle() const { return memory_->handle(); }

}  // namespace twinmem::mpi::detail

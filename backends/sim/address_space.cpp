#include "sim/address_space.hpp"

#include "base/host_memory.hpp"
#include "base/sizes.hpp"

namespace twinmem::detail {

void* AddressSpace::allocate(Space space, std::size_t bytes, int device, std::size_t offset) {
  const std::scoped_lock lock(mutex_);
  std::size_t& used = used_.at(static_cast<std::size_t>(device));
  if (space == Space::Device && bytes > capacity_ - used) return nullptr;
  auto* const mapped = static_cast<std::byte*>(map_pages(offset + bytes));
  if (mapped == nullptr) return nullptr;
  const std::uintptr_t begin = address_of(mapped) + offset;
  mappings_[begin] = {begin, begin + bytes, {type_of(space), device}, false};
  if (space == Space::Device) used += bytes;
  return mapped + offset;
}

bool AddressSpace::deallocate(void* memory) noexcept {
  const std::scoped_lock lock(mutex_);
  const auto found = mappings_.find(address_of(memory));
  if (found == mappings_.end() || found->second.registered) return false;
  const Mapping& mapping = found->second;
  const std::size_t bytes = mapping.end - mapping.begin;
  if (mapping.location.type == MemoryType::Device)
    used_[static_cast<std::size_t>(mapping.location.device)] -= bytes;
  const std::size_t offset = mapping.begin % (2 * mib);
  unmap_pages(static_cast<std::byte*>(memory) - offset, offset + bytes);
  mappings_.erase(found);
  return true;
}

const AddressSpace::Mapping* AddressSpace::overlapping(const void* first, std::size_t bytes) const {
  auto candidate = mappings_.lower_bound(address_of(first) + bytes);
  if (candidate == mappings_.begin()) return nullptr;
  --candidate;
  return candidate->second.end > address_of(first) ? &candidate->second : nullptr;
}

Pinning AddressSpace::pin(const void* memory, std::size_t bytes, Location location) {
  const std::scoped_lock lock(mutex_);
  if (overlapping(memory, bytes) != nullptr) return Pinning::AlreadyPinned;
  mappings_[address_of(memory)] = {address_of(memory), address_of(memory) + bytes, location, true};
  return Pinning::Done;
}

bool AddressSpace::unpin(const void* memory) noexcept {
  const std::scoped_lock lock(mutex_);
  const auto found = mappings_.find(address_of(memory));
  if (found == mappings_.end() || !found->second.registered) return false;
  mappings_.erase(found);
  return true;
}

std::optional<AddressSpace::Mapping> AddressSpace::mapping_of(const void* address) const {
  const std::scoped_lock lock(mutex_);
  const Mapping* const mapping = overlapping(address, 1);
  return mapping == nullptr ? std::nullopt : std::optional(*mapping);
}

Location AddressSpace::locate(const void* address) const {
  const std::optional<Mapping> mapping = mapping_of(address);
  return mapping ? mapping->location : Location{MemoryType::Pageable, 0};
}

bool AddressSpace::is_uniform(const void* first, std::size_t bytes) const {
  const std::scoped_lock lock(mutex_);
  const Mapping* const mapping = overlapping(first, bytes);
  return mapping == nullptr ||
         (mapping->begin <= address_of(first) && address_of(first) + bytes <= mapping->end);
}

}  // namespace twinmem::detail

#include "transport/ipc_memory.hpp"

#include <algorithm>
#include <atomic>
#include <list>
#include <map>
#include <mutex>

#include "comm/extract_if.hpp"
#include "comm/never_destroyed.hpp"
#include "transport/messages.hpp"

namespace twinmem::mpi::detail {
namespace {

/// An arena's host part starts with a count of the processes that have the arena mapped. Each allocation's
/// host memory follows a count of its own mappings.
constexpr std::size_t count_bytes = message_alignment;

std::atomic_ref<std::uint64_t> count_before(std::byte* memory) {
  return std::atomic_ref(*reinterpret_cast<std::uint64_t*>(memory - count_bytes));
}

constexpr std::size_t least_host_part = 256 * kib;
constexpr std::size_t least_device_part = 2 * mib;

/// A new part grows with the memory that the process already has, so that there are few arenas. It stays
/// within 32 times the request, so that a small allocation cannot keep much memory from being freed. A large
/// request gets a part of its own.
std::size_t size_of_new_part(std::size_t request, std::size_t existing, std::size_t least) {
  return request > least ? request : std::max(least, std::min(existing / 4, 32 * request));
}

bool is_small_enough(std::size_t part, std::size_t request, std::size_t least) {
  return part <= std::max(least, 64 * request);
}

}  // namespace

/// Keeps the used ranges of one part of an arena.
class UsedRanges {
 public:
  /// Returns the first offset from `first` on at which `bytes` are free below `end`.
  std::optional<std::size_t> find_room(std::size_t bytes, std::size_t first, std::size_t end) const {
    if (first + used_bytes_ + bytes > end) return std::nullopt;
    for (const auto& [offset, size] : sizes_) {
      if (offset - first >= bytes) break;
      first = offset + size;
    }
    return first + bytes <= end ? std::optional(first) : std::nullopt;
  }
  void add(std::size_t offset, std::size_t bytes) {
    sizes_.emplace(offset, bytes);
    used_bytes_ += bytes;
  }
  void remove(std::size_t offset) noexcept {
    if (const auto range = sizes_.extract(offset)) used_bytes_ -= range.mapped();
  }

 private:
  std::map<std::size_t, std::size_t> sizes_;
  std::size_t used_bytes_ = 0;
};

struct IpcArena {
  struct Allocation {
    std::size_t host_offset;
    std::optional<std::size_t> device_offset;
  };

  /// Frees the ranges of destroyed allocations that no peer has mapped any more.
  void reclaim() noexcept {
    destroyed.remove_if([&](const Allocation& allocation) {
      if (count_before(pages->data() + allocation.host_offset + count_bytes) != 0) return false;
      used_on_host.remove(allocation.host_offset);
      if (allocation.device_offset) used_on_device.remove(*allocation.device_offset);
      return true;
    });
  }

  int device;
  std::size_t host_bytes;
  std::unique_ptr<SharedPages> pages;
  DeviceBuffer on_device = {};  ///< is allocated when an allocation first needs it
  UsedRanges used_on_host = {};
  UsedRanges used_on_device = {};
  std::list<Allocation> live = {};
  std::list<Allocation> destroyed = {};
};

struct MappedIpcArena {
  MappedIpcArena(std::unique_ptr<SharedPages> opened, const SharedHandle& name, int own_device)
      : handle(name), device(own_device), pages(std::move(opened)) {
    ++count_before(pages->data() + count_bytes);
  }
  MappedIpcArena(const MappedIpcArena&) = delete;
  MappedIpcArena& operator=(const MappedIpcArena&) = delete;
  ~MappedIpcArena() {
    on_device.reset();  // The owner may free its device memory as soon as the count is zero.
    --count_before(pages->data() + count_bytes);
  }

  // NOLINTBEGIN(*-non-private-member-variables-in-classes)
  SharedHandle handle;
  int device;
  std::unique_ptr<SharedPages> pages;
  PeerMapping on_device;
  std::size_t mappings = 0;
  // NOLINTEND(*-non-private-member-variables-in-classes)
};

namespace {

struct Arenas {
  std::mutex mutex;
  std::list<IpcArena> own;
  std::list<MappedIpcArena> mapped;
};

/// Reserves room in the arena, if it has enough. `new_device_part` is the size that a new device part would
/// get.
std::optional<IpcArena::Allocation> allocate_in(IpcArena& arena, std::size_t host_bytes,
                                                std::size_t device_bytes, std::size_t new_device_part) {
  arena.reclaim();
  const std::optional<std::size_t> on_host =
      arena.used_on_host.find_room(host_bytes, count_bytes, arena.host_bytes);
  if (!on_host) return std::nullopt;
  IpcArena::Allocation allocation = {*on_host, std::nullopt};
  if (device_bytes != 0) {
    if (arena.on_device.bytes() == 0 && (arena.live.empty() || new_device_part <= least_device_part))
      arena.on_device = DeviceBuffer(new_device_part, arena.device);
    allocation.device_offset = arena.used_on_device.find_room(device_bytes, 0, arena.on_device.bytes());
    if (!allocation.device_offset) return std::nullopt;
  }
  // The allocation counts as destroyed until both ranges are recorded, so an exception leaks neither.
  count_before(arena.pages->data() + *on_host + count_bytes) = 0;
  arena.destroyed.push_back(allocation);
  arena.used_on_host.add(*on_host, host_bytes);
  if (allocation.device_offset) arena.used_on_device.add(*allocation.device_offset, device_bytes);
  arena.live.splice(arena.live.end(), arena.destroyed, std::prev(arena.destroyed.end()));
  return allocation;
}

}  // namespace

std::unique_ptr<IpcAllocation> IpcAllocation::create(std::size_t host_bytes, std::size_t device_bytes,
                                                     int device) {
  host_bytes = count_bytes + round_up(host_bytes, message_alignment);
  device_bytes = round_up(device_bytes, message_alignment);
  std::unique_ptr<IpcAllocation> made(new IpcAllocation);
  auto& arenas = never_destroyed<Arenas>();
  const std::scoped_lock lock(arenas.mutex);
  std::size_t all_host_bytes = 0;
  std::size_t all_device_bytes = 0;
  for (const IpcArena& arena : arenas.own) {
    all_host_bytes += arena.host_bytes;
    all_device_bytes += arena.on_device.bytes();
  }
  const std::size_t new_device_part = size_of_new_part(device_bytes, all_device_bytes, least_device_part);
  const auto fits_in = [&](IpcArena& arena) {
    const auto allocation = allocate_in(arena, host_bytes, device_bytes, new_device_part);
    if (!allocation) return false;
    made->arena_ = &arena;
    made->handle_ = {arena.pages->handle(), arena.on_device.handle(), allocation->host_offset,
                     allocation->device_offset.value_or(0)};
    made->host_ = arena.pages->data() + allocation->host_offset + count_bytes;
    if (allocation->device_offset) made->device_ = arena.on_device.data() + *allocation->device_offset;
    return true;
  };
  for (IpcArena& arena : arenas.own) {
    if (arena.device == device && is_small_enough(arena.host_bytes, host_bytes, least_host_part) &&
        is_small_enough(arena.on_device.bytes(), device_bytes, least_device_part) && fits_in(arena))
      return made;
  }
  const std::size_t new_host_part =
      size_of_new_part(count_bytes + host_bytes, all_host_bytes, least_host_part);
  std::unique_ptr<SharedPages> pages = SharedPages::create(new_host_part, device);
  if (!pages) return nullptr;
  arenas.own.push_front({device, new_host_part, std::move(pages)});
  fits_in(arenas.own.front());
  return made;
}

IpcAllocation::~IpcAllocation() {
  if (arena_ == nullptr) return;
  const std::scoped_lock lock(never_destroyed<Arenas>().mutex);
  arena_->destroyed.splice(
      arena_->destroyed.end(), arena_->live,
      std::ranges::find(arena_->live, handle_.host_offset, &IpcArena::Allocation::host_offset));
}

std::unique_ptr<IpcMapping> IpcMapping::open(const IpcHandle& handle, bool with_device, int device) {
  if (handle.host_part == SharedHandle{}) return nullptr;
  std::unique_ptr<IpcMapping> made(new IpcMapping);
  auto& arenas = never_destroyed<Arenas>();
  const std::scoped_lock lock(arenas.mutex);
  auto arena = std::ranges::find_if(arenas.mapped, [&](const MappedIpcArena& known) {
    return known.handle == handle.host_part && known.device == device;
  });
  if (arena == arenas.mapped.end()) {
    std::unique_ptr<SharedPages> pages = SharedPages::open(handle.host_part, device);
    if (!pages) return nullptr;
    arena = arenas.mapped.emplace(arenas.mapped.begin(), std::move(pages), handle.host_part, device);
  }
  if (with_device) {
    if (!arena->on_device) arena->on_device = map_peer_buffer(handle.device_part, device);
    if (!arena->on_device) return nullptr;
    made->device_ = arena->on_device.get() + handle.device_offset;
  }
  made->host_ = arena->pages->data() + handle.host_offset + count_bytes;
  made->arena_ = &*arena;
  ++arena->mappings;
  ++count_before(made->host_);
  return made;
}

IpcMapping::~IpcMapping() {
  if (arena_ == nullptr) return;
  const std::scoped_lock lock(never_destroyed<Arenas>().mutex);
  --count_before(host_);
  --arena_->mappings;
}

bool free_unused_ipc_memory() noexcept {
  // These lists are destroyed after the lock has been released, since that waits for the device.
  std::list<IpcArena> own;
  std::list<MappedIpcArena> mapped;
  auto& arenas = never_destroyed<Arenas>();
  const std::scoped_lock lock(arenas.mutex);
  mapped = extract_if(arenas.mapped, [](const MappedIpcArena& arena) { return arena.mappings == 0; });
  own = extract_if(arenas.own, [](const IpcArena& arena) {
    return arena.live.empty() && count_before(arena.pages->data() + count_bytes) == 0;
  });
  return std::ranges::none_of(arenas.own, [](const IpcArena& arena) { return arena.live.empty(); });
}

}  // namespace twinmem::mpi::detail

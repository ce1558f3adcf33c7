// Blocks whose memory is the user's.
#include <fmt/core.h>

#include <twinmem/error.hpp>

#include "blocks/draft.hpp"
#include "blocks/first_launch.hpp"

namespace twinmem::detail {
namespace {

bool overlap(const void* a, std::size_t a_bytes, const void* b, std::size_t b_bytes) {
  return address_of(a) < address_of(b) + b_bytes && address_of(b) < address_of(a) + a_bytes;
}

bool in_loose_tail(const BlockView& block, const void* ptr) {
  return (block.on_host(ptr) || block.on_device(ptr)) && block.record->marks.loose_tail &&
         block.ends_soon_after(ptr);
}

}  // namespace

Placement Blocks::adopted_placement(const void* host, const void* device, const AllocOptions& options) const {
  const auto refuse = [&](std::string_view reason) {
    throw InvalidPointer(fmt::format("twinmem: adopt{} at {}: {}", in_quotes(options.label), host, reason));
  };
  const AllocKind kind = options.kind.value_or(AllocKind::HostAligned);
  if (device != nullptr && (!is_mirrored(kind) || options.mirror != Mirror::Eager)) {
    refuse("a pair of arrays is HostAligned or HostPinned, and neither lazy nor evictable");
  }
  AllocOptions placed = options;
  if (traits_.discrete) {
    const Location first = backend_.memory().locate(host);
    if (kind == AllocKind::Device && first.type != MemoryType::Device) refuse("it is not device memory");
    if (kind == AllocKind::Unified && first.type != MemoryType::Unified) refuse("it is not managed memory");
    if (kind != AllocKind::Device && first.type == MemoryType::Device) {
      refuse("it is device memory; pass the host array first, or the kind Device");
    }
    const Location second = device == nullptr ? first : backend_.memory().locate(device);
    if (device != nullptr && second.type != MemoryType::Device) {
      refuse(fmt::format("its mirror {} is not device memory", device));
    }
    if (second.type == MemoryType::Device) placed.device = second.device;
  }
  Placement placement = placement_of("adopt", kind, placed);
  if (placement.host_memory == HostMemory::Pageable) placement.host_memory = HostMemory::Unknown;
  return placement;
}

/// The page map takes memory in proportion to a block's size, so a wild size must be caught before that.
void Blocks::refuse_unmapped(const void* first, std::size_t bytes, std::string_view label) const {
  constexpr std::size_t worth_asking = 16 * mib;
  if (first == nullptr || bytes < worth_asking) return;
  const Location start = backend_.memory().locate(first);
  const bool mapped =
      start.type == MemoryType::Device
          ? bytes <= backend_.devices().capacity(start.device) &&
                backend_.memory().locate(static_cast<const std::byte*>(first) + bytes - 1).type == start.type
          : is_mapped(first, bytes);
  if (mapped) return;
  throw InvalidPointer(
      fmt::format("twinmem: adopt{}: the process does not have all of {} at {}; check the count and its unit",
                  in_quotes(label), readable(bytes), first));
}

/// Whether any of a range is twinmem's, but for a loose tail, which would give way.
bool Blocks::taken(const void* first, std::size_t bytes) {
  Record* const last = registry_.index().foreign_overlap(first, bytes);
  if (last != nullptr && !in_loose_tail(last->view(), first)) return true;
  const Loan* const loan = loans_.holding(first, bytes);
  return (loan == nullptr || !loan->aside) && pools_.overlaps(first, bytes);
}

void Blocks::refuse_overlap(const void* first, std::size_t bytes, std::string_view label) {
  if (!taken(first, bytes)) return;
  const std::string others = registry_.largest([&](const BlockView& block) {
    return overlap(first, bytes, block.host, block.bytes) || overlap(first, bytes, block.device, block.bytes);
  });
  throw InvalidPointer(fmt::format("twinmem: adopt{}: {} at {} overlaps {}", in_quotes(label),
                                   readable(bytes), first,
                                   others.empty() ? "memory that twinmem holds; was it released?" : others));
}

/// False if someone else has pinned some of the range, which is then theirs to unpin.
bool Blocks::pin(void* host, std::size_t bytes, int device, std::string_view label) {
  AllocatorLock lock = pools_.lock();
  refuse_overlap(host, bytes, label);
  BudgetedAllocator& pool = pools_.shared().allocator(Space::Pinned, device);
  {
    const Unlocked unlocked(lock);
    if (backend_.memory().locate(host).type != MemoryType::Pageable) return false;
  }
  if (!reclaimer_.charge_pinned(bytes, device, lock))
    throw_out_of_memory(pools_.shared(), pool, device, bytes, label);
  Pinning result = Pinning::Refused;
  try {
    const Unlocked unlocked(lock);
    streams_.note_used(device);
    result = backend_.memory().pin(host, bytes, device);
  } catch (...) {
    pool.refund(bytes);
    throw;
  }
  if (result == Pinning::Done) return true;
  pool.refund(bytes);
  if (result == Pinning::AlreadyPinned) return false;
  throw OutOfMemory(
      fmt::format("twinmem: adopt{}: the driver would not pin {} at {}; adopt it as HostAligned",
                  in_quotes(label), readable(bytes), host));
}

void Blocks::unpin(Placement placement, void* host, std::size_t bytes) noexcept {
  if (placement.host_memory != HostMemory::Pinned) return;
  backend_.memory().unpin(host, placement.device_id);
  const AllocatorLock lock = pools_.lock();
  pools_.shared().existing(Space::Pinned, placement.device_id).refund(bytes);
}

void Blocks::adopt(void* host, void* device, std::size_t bytes, const AllocOptions& options, CallSite site) {
  enter(host, device, bytes, options, {.adopted = true}, site);
}

void Blocks::notice(void* memory, std::size_t bytes, AllocKind kind, std::string_view label) {
  enter(memory, nullptr, bytes,
        {.kind = kind, .label = label, .mirror = is_mirrored(kind) ? Mirror::Lazy : Mirror::Eager},
        {.adopted = true, .noticed = true}, {});
}

void Blocks::forget(const void* memory) noexcept {
  const BlockView block = registry_.find(memory);
  if (!block || block.offset_of(memory) != 0) return;
  AllocatorLock lock = pools_.lock();
  const bool noticed = block.record->marks.noticed;
  lock.unlock();
  if (noticed) release_own(block, {});
}

void Blocks::enter(void* host, void* device, std::size_t bytes, const AllocOptions& options, Marks marks,
                   CallSite site) {
  if (bytes == 0) return;
  if (host == nullptr || bytes > max_bytes) {
    throw InvalidPointer(fmt::format("twinmem: adopt{}: {} at {} is not an array", in_quotes(options.label),
                                     readable(bytes), host));
  }
  if (!traits_.discrete && device != nullptr && device != host) {
    throw Error(
        fmt::format("twinmem: adopt{}: the cpu backend has one memory, so it cannot pair two arrays; pass "
                    "the same one twice",
                    in_quotes(options.label)));
  }
  Placement placement = adopted_placement(host, device, options);
  for (const void* array : {host, device}) refuse_unmapped(array, bytes, options.label);
  for (const void* array : {host, device}) set_loan_aside(array);
  const Phase phase(timeline_, "adopt", options.label, bytes);
  const StreamRef stream = checks_ ? StreamRef{} : streams_.resolve(options.stream);
  auto* const first = static_cast<std::byte*>(host);

  if (placement.host_memory == HostMemory::Pinned && !pin(host, bytes, placement.device_id, options.label)) {
    placement.host_memory = HostMemory::Unknown;
    if (placement.kind == AllocKind::Mapped &&
        (backend_.memory().locate(first).type != MemoryType::Pinned ||
         backend_.memory().locate(first + bytes - 1).type != MemoryType::Pinned)) {
      throw InvalidPointer(fmt::format("twinmem: adopt{}: {} at {} is partly pinned, so it cannot be Mapped",
                                       in_quotes(options.label), readable(bytes), host));
    }
  }

  try {
    Draft draft(*this, placement, bytes, std::min(options.alignment, max_bytes), options, stream, checks_);
    BlockView& block = draft.block();
    if (marks.noticed && !taken(first, bytes + loose_tail_bytes)) {
      marks.loose_tail = true;
      block.bytes += loose_tail_bytes;
    }
    const auto claim = [&](std::byte*& side, void* memory) {
      refuse_overlap(memory, block.bytes, options.label);
      if (Record* const below = registry_.index().foreign_overlap(memory, 1))
        registry_.drop_loose_tail(below->view());
      if (loans_.holding(memory, block.bytes) != nullptr) {
        registry_.index().insert_in_piece(memory, block.bytes, *block.record);
      } else {
        registry_.index().insert_foreign(memory, block.bytes, *block.record);
      }
      side = static_cast<std::byte*>(memory);
    };
    const bool has_mirror = is_mirrored(placement.kind) && traits_.discrete;
    if (has_mirror && device == nullptr && placement.mirror == Mirror::Eager) {
      // Before the page map grows for the host side, since a mirror that does not fit ends it all.
      refuse_overlap(host, bytes, options.label);
      draft.take_device();
    }
    claim(placement.kind == AllocKind::Device ? block.device : block.host, host);
    if (has_mirror && device != nullptr) claim(block.device, device);
    if (!has_mirror && !block.one_sided()) block.device = block.host;
    draft.publish(marks);
  } catch (...) {
    unpin(placement, host, bytes);
    throw;
  }
  FirstLaunch::note_new_block(host, bytes);
  if (observer_.load() != nullptr) introduce(host, options.label, site);
}

}  // namespace twinmem::detail

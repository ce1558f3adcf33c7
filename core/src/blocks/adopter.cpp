#include "blocks/adopter.hpp"

#include <fmt/core.h>

#include <twinmem/error.hpp>

#include "base/naming.hpp"
#include "base/out_of_memory.hpp"
#include "blocks/first_launch.hpp"

namespace twinmem::detail {
namespace {

bool overlap(const void* a, std::size_t a_bytes, const void* b, std::size_t b_bytes) {
  return address_of(a) < address_of(b) + b_bytes && address_of(b) < address_of(a) + a_bytes;
}

/// Returns true if `ptr` is in a block's last bytes that may not be its own.
bool is_uncertain(const BlockView& block, const void* ptr) {
  return (block.on_host(ptr) || block.on_device(ptr)) &&
         block.bytes - block.offset_of(ptr) <= block.record->flags.uncertain_bytes;
}

}  // namespace

Placement Adopter::place(const void* host, const void* device, const AllocOptions& options) const {
  const auto refuse = [&](std::string_view reason) {
    throw InvalidPointer(fmt::format("twinmem: adopt{} at {}: {}", in_quotes(options.label), host, reason));
  };
  const AllocKind kind = options.kind.value_or(AllocKind::HostAligned);
  if (device != nullptr && (!is_mirrored(kind) || options.mirror != Mirror::Eager)) {
    refuse("a pair of arrays is HostAligned or HostPinned, and neither lazy nor evictable");
  }
  AllocOptions placed = options;
  if (context_.traits.discrete) {
    const Location first = context_.backend.memory().locate(host);
    if (kind == AllocKind::Device && first.type != MemoryType::Device) refuse("it is not device memory");
    if (kind == AllocKind::Unified && first.type != MemoryType::Unified) refuse("it is not managed memory");
    if (kind != AllocKind::Device && first.type == MemoryType::Device) {
      refuse("it is device memory; pass the host array first, or the kind Device");
    }
    const Location second = device == nullptr ? first : context_.backend.memory().locate(device);
    if (device != nullptr && second.type != MemoryType::Device) {
      refuse(fmt::format("its mirror {} is not device memory", device));
    }
    if (second.type == MemoryType::Device) placed.device = second.device;
  }
  Placement placement = context_.placer.place("adopt", kind, placed);
  if (placement.host_memory == HostMemory::Pageable) placement.host_memory = HostMemory::Unknown;
  return placement;
}

// The page map takes memory in proportion to a block's size, so a wild size must be caught before that.
void Adopter::refuse_unmapped(const void* first, std::size_t bytes, std::string_view label) const {
  constexpr std::size_t least_bytes_to_check = 16 * mib;
  if (first == nullptr || bytes < least_bytes_to_check) return;
  const Location start = context_.backend.memory().locate(first);
  const bool mapped =
      start.type == MemoryType::Device
          ? bytes <= context_.backend.devices().capacity(start.device) &&
                context_.backend.memory().locate(static_cast<const std::byte*>(first) + bytes - 1).type ==
                    start.type
          : is_mapped(first, bytes);
  if (mapped) return;
  throw InvalidPointer(
      fmt::format("twinmem: adopt{}: the process does not have all of {} at {}; check the count and its unit",
                  in_quotes(label), format_bytes(bytes), first));
}

bool Adopter::is_in_use(const void* first, std::size_t bytes) {
  Record* const last = context_.registry.index().unpooled_overlap(first, bytes);
  if (last != nullptr && !is_uncertain(last->view(), first)) return true;
  return context_.pools.overlaps(first, bytes);
}

void Adopter::refuse_overlap(const void* first, std::size_t bytes, std::string_view label) {
  if (!is_in_use(first, bytes)) return;
  const std::string others = context_.registry.largest([&](const BlockView& block) {
    return overlap(first, bytes, block.host, block.bytes) || overlap(first, bytes, block.device, block.bytes);
  });
  throw InvalidPointer(fmt::format("twinmem: adopt{}: {} at {} overlaps {}", in_quotes(label),
                                   format_bytes(bytes), first,
                                   others.empty() ? "memory that twinmem holds; was it released?" : others));
}

bool Adopter::pin(void* host, std::size_t bytes, int device, std::string_view label) {
  AllocatorLock lock = context_.pools.lock();
  refuse_overlap(host, bytes, label);
  BudgetedAllocator& pool = context_.pools.shared().allocator(Space::Pinned, device);
  {
    const Unlocked unlocked(lock);
    if (context_.backend.memory().locate(host).type != MemoryType::Pageable) return false;
  }
  if (!context_.reclaimer.charge_pinned(bytes, device, lock))
    throw_out_of_memory(context_, context_.pools.shared(), pool, device, bytes, label, lock);
  Pinning result = Pinning::Refused;
  try {
    const Unlocked unlocked(lock);
    context_.streams.note_used(device);
    result = context_.backend.memory().pin(host, bytes, device);
  } catch (...) {
    pool.refund(bytes);
    throw;
  }
  if (result == Pinning::Done) return true;
  pool.refund(bytes);
  if (result == Pinning::AlreadyPinned) return false;
  const Unlocked unlocked(lock);
  throw_out_of_memory(
      {MemoryType::Pinned, bytes, label},
      fmt::format("twinmem: adopt{}: the driver would not pin {} at {}; adopt it as HostAligned",
                  in_quotes(label), format_bytes(bytes), host));
}

void Adopter::adopt_from_other_allocator(void* memory, std::size_t bytes, std::uint8_t uncertain_bytes,
                                         AllocKind kind, std::string_view label) {
  enter(memory, nullptr, bytes,
        {.kind = kind, .label = label, .mirror = is_mirrored(kind) ? Mirror::Lazy : Mirror::Eager},
        {.adopted = true, .from_other_allocator = true, .uncertain_bytes = uncertain_bytes}, {});
}

void Adopter::release_from_other_allocator(const void* memory) noexcept {
  const BlockView block = context_.registry.find(memory);
  if (block && block.offset_of(memory) == 0 && blocks_.queries().flags_of(block).from_other_allocator)
    blocks_.release_owned(block, {});
}

void Adopter::add_to_index(void* memory, const BlockView& block, std::string_view label) {
  refuse_overlap(memory, block.bytes, label);
  AddressIndex& index = context_.registry.index();
  if (Record* const below = index.unpooled_overlap(memory, 1))
    context_.registry.drop_uncertain_bytes(below->view());
  index.insert_unpooled(memory, block.bytes, *block.record);
}

void Adopter::enter(void* host, void* device, std::size_t bytes, const AllocOptions& options,
                    BlockFlags flags, CallSite site) {
  if (bytes == 0) return;
  if (host == nullptr || bytes > max_bytes) {
    throw InvalidPointer(fmt::format("twinmem: adopt{}: {} at {} is not an array", in_quotes(options.label),
                                     format_bytes(bytes), host));
  }
  if (!context_.traits.discrete && device != nullptr && device != host) {
    throw Error(
        fmt::format("twinmem: adopt{}: the cpu backend has one memory, so it cannot pair two arrays; pass "
                    "the same one twice",
                    in_quotes(options.label)));
  }
  Placement placement = place(host, device, options);
  for (const void* array : {host, device}) refuse_unmapped(array, bytes, options.label);
  const SiteScope line(blocks_.observers().line_of(site));
  const TraceSpan span(context_.timeline, "adopt", options.label, bytes);
  std::optional<CallTimer> timer;
  if (blocks_.observers().is_on()) timer.emplace();
  const StreamRef stream = context_.config.check ? StreamRef{} : context_.streams.resolve(options.stream);
  auto* const first = static_cast<std::byte*>(host);

  if (placement.host_memory == HostMemory::Pinned && !pin(host, bytes, placement.device_id, options.label)) {
    placement.host_memory = HostMemory::Unknown;
    if (placement.kind == AllocKind::Mapped &&
        (context_.backend.memory().locate(first).type != MemoryType::Pinned ||
         context_.backend.memory().locate(first + bytes - 1).type != MemoryType::Pinned)) {
      throw InvalidPointer(fmt::format("twinmem: adopt{}: {} at {} is partly pinned, so it cannot be Mapped",
                                       in_quotes(options.label), format_bytes(bytes), host));
    }
  }

  try {
    BlockBuilder builder(context_, blocks_.allocator().pools_of(options), placement, bytes,
                         std::min(options.alignment, max_bytes), options.label, stream,
                         context_.config.check);
    BlockView& block = builder.block();
    if (flags.uncertain_bytes != 0 && is_in_use(first, bytes + flags.uncertain_bytes))
      flags.uncertain_bytes = 0;
    block.bytes += flags.uncertain_bytes;
    const auto add_side = [&](std::byte*& side, void* memory) {
      add_to_index(memory, block, options.label);
      side = static_cast<std::byte*>(memory);
    };
    const bool has_mirror = is_mirrored(placement.kind) && context_.traits.discrete;
    if (has_mirror && device == nullptr && placement.mirror == Mirror::Eager) {
      // The mirror comes first, so that the page map does not grow for a block whose mirror does not fit.
      refuse_overlap(host, bytes, options.label);
      builder.allocate_device();
    }
    add_side(placement.kind == AllocKind::Device ? block.device : block.host, host);
    if (has_mirror && device != nullptr) add_side(block.device, device);
    if (!has_mirror && !block.one_sided()) block.device = block.host;
    builder.publish(flags);
  } catch (...) {
    blocks_.releaser().unpin(placement, host, bytes);
    throw;
  }
  FirstLaunch::note_new_block(host, bytes);
  blocks_.allocator().observe_or_release(host, options.label, site, timer ? timer->finish() : CallTime{});
}

}  // namespace twinmem::detail

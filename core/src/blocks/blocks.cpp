#include "blocks/blocks.hpp"

#include <fmt/core.h>

#include <twinmem/error.hpp>

#include "base/process.hpp"
#include "base/warnings.hpp"
#include "blocks/blocks_in_graph.hpp"
#include "blocks/first_launch.hpp"

namespace twinmem::detail {

Blocks::Blocks(Streams& streams, Registry& registry, PoolDirectory& pools, Reclaimer& reclaimer,
               const Config& config, Timeline* timeline)
    : context_{streams,
               streams.backend(),
               registry,
               pools,
               reclaimer,
               config,
               streams.backend().traits(),
               timeline,
               Placer(streams),
               StreamCaches(registry, streams.backend().traits())},
      queries_(context_),
      observers_(context_),
      releaser_(context_),
      user_captures_(streams, pools, reclaimer),
      allocator_(context_, observers_, releaser_, user_captures_),
      capture_allocator_(context_, allocator_, releaser_, user_captures_) {
  pools.shared().set_cache_drain([this] { context_.caches.drain(); });
}

// A cached allocation does not ask whether its stream is being captured, since that would take a third of its
// time. The block's release asks instead, and keeps the memory for the graph.
[[gnu::flatten]] void* Blocks::allocate(std::size_t bytes, std::size_t type_alignment,
                                        const AllocOptions& options, CallSite site) {
  if (Recording::CaptureOpen::any()) [[unlikely]] {
    return allocate_while_capturing(bytes, type_alignment, options, site);
  }
  if (observers_.is_on()) [[unlikely]] {
    return allocate_while_observed(bytes, type_alignment, options, site);
  }
  if (void* const cached = allocate_from_cache(bytes, type_alignment, options)) return cached;
  return allocate_uncached(bytes, type_alignment, options, site);
}

// A stream's cache holds only `Device` blocks of the shared pools, and none in check mode. Options
// that are not valid go on to the `BlockAllocator`, which refuses them.
void* Blocks::allocate_from_cache(std::size_t bytes, std::size_t type_alignment,
                                  const AllocOptions& options) {
  const StreamState* const stream = Streams::state_of(options.stream);
  StreamCache* const cache = stream != nullptr ? stream->cache() : nullptr;
  const std::size_t alignment = std::max(options.alignment, type_alignment);
  if (cache == nullptr || options.kind.value_or(context_.config.kind) != AllocKind::Device ||
      options.pool != nullptr || options.mirror != Mirror::Eager || bytes == 0 ||
      std::max(bytes, alignment) > max_bytes || !is_power_of_two(options.alignment))
    return nullptr;
  const int device = options.device ? *options.device : context_.streams.current_device();
  std::byte* const address = cache->allocate(bytes, alignment, device, options.label, stream->ref().id);
  if (address != nullptr && context_.traits.simulated)
    context_.backend.memory().poison(address, bytes, stream->ref().native);
  return address;
}

void* Blocks::allocate_observed_from_cache(std::size_t bytes, std::size_t type_alignment,
                                           const AllocOptions& options, CallSite site) {
  if (!observers_.is_on()) return allocate_from_cache(bytes, type_alignment, options);
  CallTimer timer;
  void* const cached = allocate_from_cache(bytes, type_alignment, options);
  if (cached == nullptr) return nullptr;
  const CallTime time = timer.finish();
  const TraceSpan span(context_.timeline, "allocate", options.label, bytes);
  allocator_.observe_or_release(cached, options.label, site, time);
  return cached;
}

[[gnu::noinline]] void* Blocks::allocate_while_observed(std::size_t bytes, std::size_t type_alignment,
                                                        const AllocOptions& options, CallSite site) {
  void* const cached = allocate_observed_from_cache(bytes, type_alignment, options, site);
  return cached != nullptr ? cached : allocate_uncached(bytes, type_alignment, options, site);
}

void* Blocks::allocate_uncached(std::size_t bytes, std::size_t type_alignment, const AllocOptions& options,
                                CallSite site) {
  if (context_.streams.capturing(options.stream)) [[unlikely]] {
    return capture_allocator_.allocate_in_users_capture(options.stream.native(), GraphMemory::unordered,
                                                        bytes, type_alignment, options, site);
  }
  return allocator_.allocate(bytes, type_alignment, options, site);
}

[[gnu::noinline]] void* Blocks::allocate_while_capturing(std::size_t bytes, std::size_t type_alignment,
                                                         const AllocOptions& options, CallSite site) {
  if (Recording* const recording = Recording::current())
    return part_of(*recording).allocate(*recording, bytes, type_alignment, options, site);
  const bool captured = context_.streams.capturing(options.stream);
  const auto allocate_one = [&] {
    void* const cached =
        captured ? nullptr : allocate_observed_from_cache(bytes, type_alignment, options, site);
    return cached != nullptr ? cached : allocate_uncached(bytes, type_alignment, options, site);
  };
  void* ptr = allocate_one();
  // No block of a named pool is set aside, since its budget may have no room for another.
  while (options.pool == nullptr && FirstLaunch::set_aside(ptr, bytes)) ptr = allocate_one();
  FirstLaunch::note_new_block(ptr, bytes);
  return ptr;
}

// Of a program's own blocks, only a `Temporary` shares memory in the program's capture, since any other might
// have to keep its values between launches. The key is the stream's id, since a handle can pass to a new
// stream. It is offset so that it differs from the handles that `allocate_for_library` uses as keys.
void* Blocks::allocate_temporary(std::size_t bytes, std::size_t type_alignment, const AllocOptions& options,
                                 CallSite site) {
  const StreamState* const stream = Streams::state_of(options.stream);
  if (Recording::CaptureOpen::any() && stream != nullptr && Recording::current() == nullptr &&
      context_.streams.capturing(options.stream)) [[unlikely]] {
    constexpr GraphMemory::ReuseKey beyond_handles = GraphMemory::ReuseKey{1} << 62U;
    return capture_allocator_.allocate_in_users_capture(
        stream->ref().native, beyond_handles + stream->ref().id, bytes, type_alignment, options, site);
  }
  return allocate(bytes, type_alignment, options, site);
}

void* Blocks::allocate_for_library(std::size_t bytes, const AllocOptions& options, NativeStream stream) {
  if (Recording::current() != nullptr || !context_.streams.capturing(stream))
    return allocate(bytes, 1, options, {});
  return capture_allocator_.allocate_in_users_capture(stream, address_of(stream), bytes, 1, options, {});
}

BlockView Blocks::allocate_owned(std::size_t bytes, const AllocOptions& options, CallSite site) {
  // A block from a stream's cache could not be given a flag.
  const BlockView block = context_.registry.find(allocator_.allocate(bytes, 1, options, site));
  const AllocatorLock lock = context_.pools.lock();
  block.record->flags.owned = true;
  return block;
}

void Blocks::release(const void* ptr, Stream stream) noexcept {
  if (ptr == nullptr || unusable_after_fork()) return;
  if (Recording::CaptureOpen::any()) [[unlikely]] {
    return release_while_capturing(ptr, stream);
  }
  if (!try_release(ptr, stream)) warn_of_bad_release(ptr);
}

[[gnu::flatten]] bool Blocks::try_release(const void* ptr, Stream stream) noexcept {
  Record* const hint = context_.registry.hint_for_release(ptr);
  const StreamRef last_use = resolve_or_keep_for_capture(ptr, stream);
  if (!releaser_.has_listeners() && BlockReleaser::release_to_cache(hint, ptr, last_use)) return true;
  return release_uncached(ptr, hint, stream, last_use);
}

[[gnu::noinline, gnu::flatten]] bool Blocks::release_uncached(const void* ptr, Record* hint, Stream stream,
                                                              const StreamRef& last_use) noexcept {
  const auto found = [&](const BlockView& block) {
    if (ptr != block.host && ptr != block.device) return false;
    if (stream.native() == nullptr && block.record->cacheable) [[unlikely]] {
      capture_allocator_.keep_if_its_stream_is_captured(block);
    }
    return releaser_.release(block, last_use, BlockReleaser::Caller::Program);
  };
  return context_.registry.index().visit(ptr, hint, found, [] { return false; });
}

StreamRef Blocks::resolve_or_keep_for_capture(const void* ptr, Stream stream) noexcept {
  try {
    if (!context_.streams.capturing(stream)) [[likely]] {
      return context_.streams.identify(stream);
    }
  } catch (const std::exception&) {
    return {};  // The stream has failed, so the release follows all streams.
  }
  capture_allocator_.keep_for_users_capture(ptr, stream);
  return {};
}

[[gnu::noinline]] void Blocks::release_while_capturing(const void* ptr, Stream stream) noexcept {
  const BlockView block = context_.registry.find(ptr);
  if (!program_may_release(block, ptr)) return warn_of_bad_release(ptr);
  if (Recording* const recording = Recording::current()) {
    before_release_in_graph(*recording, block, stream);
    stream = {};
  } else if (!context_.traits.discrete) {
    FirstLaunch::note_release(ptr, block.bytes);
  } else if (capture_allocator_.keep_for_users_capture(ptr, stream)) {
    stream = {};
  }
  const Recording::Pause pause;
  if (!try_release(ptr, stream)) warn_of_bad_release(ptr);
}

void Blocks::release_or_throw(const void* ptr, Stream stream) {
  if (unusable_after_fork()) return;
  if (!Recording::CaptureOpen::any() && try_release(ptr, stream)) return;
  if (!program_may_release(context_.registry.find(ptr), ptr))
    throw InvalidPointer(fmt::format("twinmem: {}", why_not_released(ptr)));
  release(ptr, stream);
}

void Blocks::release_owned(const BlockView& block, const StreamRef& stream) noexcept {
  if (unusable_after_fork()) return;
  if (Recording* const recording = Recording::current()) before_release_in_graph(*recording, block, {});
  if (!context_.traits.discrete && is_live(block)) FirstLaunch::note_release(block.first(), block.bytes);
  const Recording::Pause pause;
  releaser_.release(block, stream, BlockReleaser::Caller::Owner);
}

void Blocks::flush_released() noexcept {
  observers_.flush_released();
  user_captures_.collect_ended_graphs();
}

void Blocks::drop_cache_of(const StreamState& stream) noexcept {
  const AllocatorLock lock = context_.pools.lock();
  context_.caches.remove(stream);
}

void Blocks::advise(const BlockView& block, const Region& range, Advice advice, int device) {
  if (!context_.traits.discrete || !pages_migrate(block.placement.kind)) return;
  {
    const AllocatorLock lock = context_.pools.lock();
    if (is_live(block)) block.record->flags.advised = true;
  }
  context_.backend.memory().advise(range.data, range.bytes, advice, device);
}

BlocksInGraph& Blocks::part_of(Recording& recording) {
  return recording.part<BlocksInGraph>(this, context_, capture_allocator_, releaser_);
}

bool Blocks::note_use_in_graph(Recording& recording, const BlockView& block) {
  return part_of(recording).note_use(block, recording.streams().current());
}

void Blocks::before_release_in_graph(Recording& recording, const BlockView& block, Stream stream) noexcept {
  try {
    part_of(recording).before_release(recording, block, stream);
  } catch (const std::exception& error) {
    recording.invalidate(error.what());
  }
}

bool Blocks::program_may_release(const BlockView& block, const void* ptr) const {
  return block && block.offset_of(ptr) == 0 && !queries_.flags_of(block).owned;
}

std::string Blocks::why_not_released(const void* ptr) const {
  const BlockView block = context_.registry.find(ptr);
  std::string reason =
      observers_.why_unknown(ptr, "no live block is there; it was released already, or is not twinmem's");
  if (block && queries_.flags_of(block).owned) {
    reason =
        fmt::format("it is in {}; release it through its Group, or with cudaFree if it came from cudaMalloc",
                    queries_.describe(block));
  } else if (block && block.offset_of(ptr) != 0) {
    reason = fmt::format("it is {} into {}; pass the first byte", format_bytes(block.offset_of(ptr)),
                         queries_.describe(block));
  }
  return fmt::format("release of {}: {}", ptr, reason);
}

[[gnu::cold, gnu::noinline]] void Blocks::warn_of_bad_release(const void* ptr) const noexcept {
  or_warn("release", [&] { warn(why_not_released(ptr)); });
}

}  // namespace twinmem::detail

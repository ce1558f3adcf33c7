#include "blocks/blocks_in_graph.hpp"

#include <fmt/core.h>

#include <algorithm>

#include <twinmem/error.hpp>

#include "base/naming.hpp"

namespace twinmem::detail {
namespace {

Range addresses_of(const BlockView& block) {
  return {address_of(block.first()), address_of(block.first()) + block.bytes};
}

}  // namespace

BlocksInGraph::~BlocksInGraph() {
  const Recording::Pause pause;
  AllocatorLock lock = context_.pools.lock();
  memory_->end_graph(lock);
}

void* BlocksInGraph::allocate(Recording& recording, std::size_t bytes, std::size_t type_alignment,
                              const AllocOptions& options, CallSite site) {
  const GraphMemory::ReuseKey key = key_of(recording, options.stream).value_or(GraphMemory::joined);
  // A barrier makes streams wait for each other. In a forked graph it must therefore make twice the request
  // reusable, or the request plus 64 MiB if that is less.
  constexpr std::size_t least_worth_a_barrier = 8 * mib;
  const std::size_t wanted = recording.streams().forked() ? std::min(2 * bytes, bytes + (64 * mib)) : bytes;
  const GraphMemory::Barrier barrier = {&recording.capture(), std::max(least_worth_a_barrier, wanted)};

  const Recording::Pause pause;
  void* const ptr = allocator_.allocate({{memory_}, key, barrier}, bytes, type_alignment, options, site);
  const BlockView block = context_.registry.find(ptr);
  if (!block) return ptr;
  try {
    live_.insert_or_assign(block.record,
                           Entry{block, std::string(options.label), released_.overlaps(addresses_of(block))});
  } catch (...) {
    releaser_.release(block, {}, BlockReleaser::Caller::Owner);
    throw;
  }
  live_bytes_ += bytes;
  peak_bytes_ = std::max(peak_bytes_, live_bytes_);
  if (block.placement.kind != AllocKind::Device) unshared_bytes_ += bytes;
  return ptr;
}

bool BlocksInGraph::note_use(const BlockView& block, GraphMemory::ReuseKey key) {
  Entry* const entry = find(block);
  if (entry != nullptr) entry->used_in = entry->used_in.value_or(key) == key ? key : GraphMemory::unordered;
  return entry != nullptr;
}

void BlocksInGraph::before_release(Recording& recording, const BlockView& block, Stream stream) {
  const GraphMemory::ReuseKey key = key_of(recording, stream).value_or(GraphMemory::unordered);
  if (!note_use(block, key)) {
    if (!is_live(block)) return;
    return recording.invalidate(fmt::format("it releases {}, which it did not allocate; release that outside",
                                            BlockQueries(context_).describe(block)));
  }
  if (block.placement.kind == AllocKind::Device) released_.insert(addresses_of(block));
  const auto released = live_.extract(block.record);
  live_bytes_ -= block.bytes;
  BlockObservers::skip_checks_at_release(block);
  const AllocatorLock lock = context_.pools.lock();
  if (GraphOwnedBlocks::Entry* const entry = context_.graph_owned_blocks.find(block.first()))
    entry->released_in = released.mapped().used_in.value_or(key);
}

void BlocksInGraph::before_end_of_capture(const StreamRef& /*stream*/) {
  for (const auto& [record, entry] : live_) {
    if (!entry.reuses_memory || !is_live(entry.block)) continue;
    throw Error(fmt::format(
        "twinmem: a block{} that is allocated in a Graph's work and outlives it has the memory of one of "
        "the work's temporaries, so each launch would overwrite it; allocate it before making the graph",
        in_quotes(entry.label)));
  }
  if (unshared_bytes_ <= (2 * peak_bytes_) + (64 * mib)) return;
  throw Error(fmt::format(
      "twinmem: a Graph would hold {} for blocks that need {} outside one. Only Device blocks can share "
      "memory there; use a Temporary, or allocate the blocks outside the graph",
      format_bytes(unshared_bytes_), format_bytes(peak_bytes_)));
}

void BlocksInGraph::after_capture() {
  const AllocatorLock lock = context_.pools.lock();
  for (const auto& [record, entry] : live_) {
    if (is_live(entry.block)) context_.graph_owned_blocks.remove(entry.block.first());
  }
  memory_->end_capture();
}

void BlocksInGraph::check() {
  for (const auto& [record, entry] : live_) {
    if (is_live(entry.block)) continue;
    throw InvalidPointer(
        fmt::format("twinmem: launch of a Graph: a block{} that was allocated in its work has been "
                    "released or resized; make the graph again",
                    in_quotes(entry.label)));
  }
}

void BlocksInGraph::after_launch(const StreamRef& stream) {
  for (const auto& [record, entry] : live_) entry.block.record->note_work_on(stream.id);
}

BlocksInGraph::Entry* BlocksInGraph::find(const BlockView& block) {
  const auto found = live_.find(block.record);
  return found != live_.end() && found->second.block.version == block.version ? &found->second : nullptr;
}

std::optional<GraphMemory::ReuseKey> BlocksInGraph::key_of(Recording& recording, Stream stream) const {
  if (stream.native() == nullptr || !context_.backend.streams().is_capturing(stream.native()))
    return std::nullopt;
  context_.streams.resolve_capturable(stream, "a block");
  const CapturedStreams& streams = recording.streams();
  return streams.foreign(streams.current()) ? std::nullopt : std::optional(streams.current());
}

}  // namespace twinmem::detail

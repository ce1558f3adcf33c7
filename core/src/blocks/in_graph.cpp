// Blocks that are allocated or released inside the work of a `Graph`.

#include <algorithm>
#include <optional>
#include <unordered_map>

#include "base/naming.hpp"
#include "base/range_set.hpp"
#include "base/warnings.hpp"
#include "blocks/draft.hpp"

namespace twinmem::detail {

/// The blocks that were allocated inside one graph. The memory of those that are released there stays with
/// the graph, and the others must live for as long as it is launched.
class Blocks::InGraph final : public Replayed {
 public:
  explicit InGraph(Blocks& blocks)
      : blocks_(blocks), memory_(std::make_shared<GraphMemory>(blocks.pools_, blocks.reclaimer_)) {}
  InGraph(const InGraph&) = delete;
  InGraph& operator=(const InGraph&) = delete;
  ~InGraph() override {
    const Recording::Pause pause;
    AllocatorLock lock = blocks_.pools_.lock();
    memory_->end_graph(lock);
  }

  void* allocate(Recording& recording, std::size_t bytes, std::size_t type_alignment,
                 const AllocOptions& options, CallSite site) {
    const GraphMemory::Order order = order_of(recording, options.stream).value_or(GraphMemory::joined);
    // A barrier makes streams wait for each other. In a forked graph it must therefore make twice the request
    // reusable, or the request plus 64 MiB if that is less.
    constexpr std::size_t least_worth_a_barrier = 8 * mib;
    const std::size_t wanted = recording.streams().forked() ? std::min(2 * bytes, bytes + (64 * mib)) : bytes;
    const GraphMemory::Barrier barrier = {&recording.capture(), std::max(least_worth_a_barrier, wanted)};

    const Recording::Pause pause;
    void* const ptr =
        blocks_.allocate_for_graph({memory_}, order, barrier, bytes, type_alignment, options, site);
    const BlockView block = blocks_.registry_.find(ptr);
    if (!block) return ptr;
    try {
      live_.insert_or_assign(
          block.record, Entry{block, std::string(options.label), released_.overlaps(addresses_of(block))});
    } catch (...) {
      blocks_.release_own(block, {});
      throw;
    }
    live_bytes_ += bytes;
    peak_bytes_ = std::max(peak_bytes_, live_bytes_);
    if (block.placement.kind != AllocKind::Device) unshared_bytes_ += bytes;
    return ptr;
  }

  /// Returns false if the block was not allocated in this graph.
  bool note_use(const BlockView& block, GraphMemory::Order order) {
    Entry* const entry = find(block);
    if (entry != nullptr)
      entry->used_in = entry->used_in.value_or(order) == order ? order : GraphMemory::unordered;
    return entry != nullptr;
  }

  void before_release(Recording& recording, const BlockView& block, Stream stream) {
    const GraphMemory::Order order = order_of(recording, stream).value_or(GraphMemory::unordered);
    if (!note_use(block, order)) {
      if (!is_live(block)) return;
      return recording.spoil(fmt::format("it releases {}, which it did not allocate; release that outside",
                                         blocks_.describe(block)));
    }
    if (block.placement.kind == AllocKind::Device) released_.insert(addresses_of(block));
    const auto released = live_.extract(block.record);
    live_bytes_ -= block.bytes;
    blocks_.stop_guarding(block);
    const AllocatorLock lock = blocks_.pools_.lock();
    if (GraphBlocks::Entry* const entry = blocks_.graph_blocks_.find(GraphBlocks::key_of(block)))
      entry->released_in = released.mapped().used_in.value_or(order);
  }

  void ending(const StreamRef& /*stream*/) override {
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
        readable(unshared_bytes_), readable(peak_bytes_)));
  }
  void recorded() override {
    const AllocatorLock lock = blocks_.pools_.lock();
    for (const auto& [record, entry] : live_) {
      if (is_live(entry.block)) blocks_.graph_blocks_.remove(GraphBlocks::key_of(entry.block));
    }
    memory_->end_capture();
  }
  void check() override {
    for (const auto& [record, entry] : live_) {
      if (is_live(entry.block)) continue;
      throw InvalidPointer(
          fmt::format("twinmem: launch of a Graph: a block{} that was allocated in its work has been "
                      "released or resized; make the graph again",
                      in_quotes(entry.label)));
    }
  }
  void after(const StreamRef& stream) override {
    for (const auto& [record, entry] : live_) entry.block.record->note_work_on(stream.id);
  }

 private:
  struct Entry {
    BlockView block;
    std::string label;
    bool reuses_memory;                              // of a block that was released earlier in the graph
    std::optional<GraphMemory::Order> used_in = {};  // by twinmem's calls
  };

  static Range addresses_of(const BlockView& block) {
    const std::size_t first = address_of(GraphBlocks::key_of(block));
    return {first, first + block.bytes};
  }
  Entry* find(const BlockView& block) {
    const auto found = live_.find(block.record);
    return found != live_.end() && found->second.block.version == block.version ? &found->second : nullptr;
  }
  /// None unless the stream is in the capture, and twinmem can tell it from other streams.
  std::optional<GraphMemory::Order> order_of(Recording& recording, Stream stream) const {
    if (stream.native() == nullptr || !blocks_.backend_.streams().is_capturing(stream.native()))
      return std::nullopt;
    blocks_.streams_.resolve_capturable(stream, "a block");
    const CapturedStreams& streams = recording.streams();
    return streams.foreign(streams.current()) ? std::nullopt : std::optional(streams.current());
  }

  Blocks& blocks_;
  std::shared_ptr<GraphMemory> memory_;
  std::unordered_map<const Record*, Entry> live_;
  RangeSet released_;  // the addresses of the `Device` blocks that have been released
  std::size_t live_bytes_ = 0;
  std::size_t peak_bytes_ = 0;
  std::size_t unshared_bytes_ = 0;  // of blocks that could not reuse an earlier one's memory
};

[[gnu::cold, gnu::noinline]] void* Blocks::allocate_in_graph(Recording& recording, std::size_t bytes,
                                                             std::size_t type_alignment,
                                                             const AllocOptions& options, CallSite site) {
  return recording.part<InGraph>(this, *this).allocate(recording, bytes, type_alignment, options, site);
}

[[gnu::cold, gnu::noinline]] void Blocks::before_release_in_graph(Recording& recording,
                                                                  const BlockView& block,
                                                                  Stream stream) noexcept {
  try {
    recording.part<InGraph>(this, *this).before_release(recording, block, stream);
  } catch (const std::exception& error) {
    recording.spoil(error.what());
  }
}

bool Blocks::note_use_in_graph(Recording& recording, const BlockView& block) {
  return recording.part<InGraph>(this, *this).note_use(block, recording.streams().current());
}

void* Blocks::allocate_for_graph(const GraphBlocks::Entry& entry, GraphMemory::Order order,
                                 const GraphMemory::Barrier& barrier, std::size_t bytes,
                                 std::size_t type_alignment, const AllocOptions& options, CallSite site) {
  const Placement placement = placement_of("allocate", options.kind.value_or(config_.kind), options);
  const std::size_t alignment = std::max(options.alignment, type_alignment);
  if (placement.kind == AllocKind::Device && config_.pool && bytes != 0 &&
      std::max(bytes, alignment) <= max_bytes) {
    // It has no margins in check mode, since the graph's other blocks would overwrite them.
    void* const ptr = take_from_graph(entry, order, barrier, placement, {bytes, alignment}, options);
    if (observer_.load() != nullptr) introduce(ptr, options.label, site);
    return ptr;
  }
  AllocOptions for_any_stream = options;
  for_any_stream.stream = {};
  void* const ptr = allocate_from_pool(bytes, type_alignment, for_any_stream, site);
  if (ptr == nullptr) return nullptr;
  const BlockView block = registry_.find(ptr);
  try {
    const AllocatorLock lock = pools_.lock();
    graph_blocks_.add(block, entry);
  } catch (...) {
    release_own(block, {});
    throw;
  }
  return ptr;
}

void* Blocks::take_from_graph(const GraphBlocks::Entry& entry, GraphMemory::Order order,
                              const GraphMemory::Barrier& barrier, const Placement& placement,
                              const Request& request, const AllocOptions& options) {
  AllocatorLock lock = pools_.lock();
  PoolSet& set = pools_of(options);
  BudgetedAllocator& pool = set.allocator(Space::Device, placement.device_id);
  GraphMemory& memory = *entry.memory;
  memory.expect_block(set);
  // The two handlers are apart on purpose. With one handler that tested `piece`, GCC 12 at -O3 let that
  // handler see an uninitialised value when `take` threw.
  const Allocation piece = [&] {
    try {
      const Allocation taken = memory.allocate(*pool.as_pool(), request, order, barrier, lock);
      if (!taken) throw_out_of_memory(set, pool, placement.device_id, request.exact_bytes, options.label);
      return taken;
    } catch (...) {
      memory.forget_block();
      throw;
    }
  }();
  try {
    registry_.prepare_draft(options.label);
    graph_blocks_.add_expected(piece.address, entry);
  } catch (...) {
    memory.keep(pool, piece, order);
    memory.forget_block();
    throw;
  }
  if (&set != &pools_.shared()) set.add_block();
  publish({&registry_.take_draft(), 0, placement, nullptr, piece.address, request.exact_bytes}, set, {},
          {piece}, request.alignment, {}, {.apart = true}, lock);
  return piece.address;
}

bool Blocks::give_to_graph(const Remains& remains, const BlockView& pieces) noexcept {
  const void* const key = GraphBlocks::key_of(remains.block);
  const GraphBlocks::Entry* const entry = graph_blocks_.find(key);
  if (entry == nullptr) return false;
  const Placement& placement = pieces.placement;
  const auto keep = [&](Space space, const Allocation& piece) {
    if (piece)
      entry->memory->keep(remains.pools->existing(space, placement.device_id), piece, entry->released_in);
  };
  keep(device_space(placement), {remains.device_extent, pieces.device});
  keep(host_space(placement), {remains.host_extent, pieces.host});
  graph_blocks_.remove(key);
  return true;
}

}  // namespace twinmem::detail

#pragma once

#include <cstddef>
#include <string>
#include <string_view>

#include "blocks/graph_blocks.hpp"
#include "blocks/loans.hpp"
#include "blocks/stream_caches.hpp"
#include "blocks/user_captures.hpp"
#include "pool/reclaimer.hpp"
#include "registry/observer.hpp"
#include "registry/registry.hpp"
#include "streams/phase.hpp"

namespace twinmem::detail {

/// Makes and ends blocks: it joins pool memory, or the user's, to the registry. Thread-safe.
class Blocks {
 public:
  Blocks(Streams& streams, Registry& registry, PoolDirectory& pools, Reclaimer& reclaimer,
         const Config& config, Timeline* timeline);

  void* allocate(std::size_t bytes, std::size_t type_alignment, const AllocOptions& options, CallSite site);
  /// `device` is null unless the user has the mirror too.
  void adopt(void* host, void* device, std::size_t bytes, const AllocOptions& options, CallSite site);
  void release(const void* ptr, Stream stream) noexcept;

  /// For C, where a bad pointer is a status. It throws `InvalidPointer`.
  void release_or_throw(const void* ptr, Stream stream);
  /// A block that only `release_own` can end.
  BlockView allocate_own(std::size_t bytes, const AllocOptions& options, CallSite site);
  /// Does nothing if the block has gone.
  void release_own(const BlockView& block, const StreamRef& stream) noexcept;
  /// Gives the pools any released memory that is being held back from them.
  void flush_released() noexcept {
    if (Observer* const observer = observer_.load()) observer->flush_released();
    if (user_captures_.any_graph_ended()) collect_ended_graphs();
  }
  void give_back(const Remains& remains, const StreamRef& stream) noexcept;

  /// From now on it hears of every block, and at once of those that are live.
  void report_to(Observer& observer);
  /// Adds the listener to the list, unless it is there already.
  void report_releases_to(ReleaseListener& listener) noexcept;
  /// Tells check mode that host code may touch the device side of the block at `ptr`.
  void expose(const void* ptr) const noexcept;
  /// Why no block is at `ptr`, if more is known than `otherwise`.
  std::string why_unknown(const void* ptr, std::string_view otherwise) const;
  /// Whether the registry's and the pools' books are sound.
  bool valid() const;

  /// `range` is inside the block.
  void advise(const BlockView& block, const Region& range, Advice advice, int device);

  /// Adopts what another allocator has just handed out, with a lazy mirror if the kind has one. It is `bytes`
  /// long or `loose_tail_bytes` longer, and counts as longer until another block proves otherwise.
  void notice(void* memory, std::size_t bytes, AllocKind kind, std::string_view label);
  /// Releases a block that `notice` made, and leaves any other alone.
  void forget(const void* memory) noexcept;

  // in_graph.cpp
  /// Notes that the call which is being recorded uses the block. Returns whether that graph allocated it.
  bool note_use_in_graph(Recording& recording, const BlockView& block);

  // user_captures.cpp
  /// As `allocate` with no stream. If `stream` is being captured, the block's memory stays with that graph
  /// once it has been released, and later allocations on that stream in that capture may reuse it.
  void* allocate_for_library(std::size_t bytes, const AllocOptions& options, NativeStream stream);
  /// Prevents that reuse, unless `stream` is the one that the block was allocated for.
  void note_use_on_other_stream(const void* ptr, NativeStream stream) noexcept;
  /// As `allocate`, for a block that will be released on the stream of its options.
  void* allocate_temporary(std::size_t bytes, std::size_t type_alignment, const AllocOptions& options,
                           CallSite site);

  // loans.cpp
  /// A block that only `end_loan` ends. The program may adopt it, as it could the driver's memory.
  void* lend(std::size_t bytes, const AllocOptions& options);
  /// The one that holds all of a range.
  std::optional<Loan> loan_at(const void* first, std::size_t bytes);
  std::vector<Loan> loans() const;
  // These two do nothing unless a loan starts there, and the second then gives false.
  void label_loan(const void* first, std::string_view label);
  bool end_loan(const void* first, const StreamRef& last_use, bool idle);

  // These two need the record's lock, and keep `block.device` up to date.
  void attach_mirror(BlockView& block);
  void detach_mirror(BlockView& block, const StreamRef& last_use) noexcept;

  /// The options that would make another block like this one. `label` holds their text.
  AllocOptions options_of(const BlockView& block, std::string& label) const;
  std::string describe(const BlockView& block) const;
  /// The largest live blocks that `wanted` accepts, as text. It is called with the lock held.
  std::string list(const std::function<bool(const BlockView&)>& wanted) const;
  Marks marks_of(const BlockView& block) const;
  /// All but the transfer counts.
  Stats stats() const;
  std::size_t count() const noexcept;
  void report_leaks() const;

  /// Call at the end of an owned or borrowed stream, before the pools are told.
  void drop_cache_of(const StreamState& stream) noexcept;
  /// Takes every lock under which the pools or the registry change.
  void lock_for_fork() noexcept;
  void unlock_after_fork() noexcept;

 private:
  class Draft;
  class InGraph;

  enum class Ending : std::uint8_t {
    ByUser,
    ByOwner,
    Idle,  ///< by its owner, who has waited for all work on it
    Aside  ///< it leaves the registry, and its loan keeps the memory
  };

  /// Checks the options, and settles the kind and the device.
  Placement placement_of(std::string_view operation, AllocKind kind, const AllocOptions& options) const;
  /// Makes the block visible, and lets go of the lock.
  void publish(const BlockView& block, PoolSet& pools, const Allocation& host,
               const BudgetedAllocator::Result& device, std::size_t alignment, const StreamRef& stream,
               Marks marks, AllocatorLock& lock) noexcept;
  /// The allocator's lock, with no block left in a stream's cache.
  AllocatorLock lock_for_totals() const noexcept;
  void* allocate_from_cache_or_pool(std::size_t bytes, std::size_t type_alignment,
                                    const AllocOptions& options, CallSite site);
  void* allocate_from_pool(std::size_t bytes, std::size_t type_alignment, const AllocOptions& options,
                           CallSite site);
  void* allocate_any(Placement placement, std::size_t bytes, std::size_t alignment,
                     const AllocOptions& options, bool guarded);
  void* allocate_observed(Placement placement, std::size_t bytes, std::size_t alignment,
                          const AllocOptions& options, CallSite site);
  // in_graph.cpp
  void* allocate_in_graph(Recording& recording, std::size_t bytes, std::size_t type_alignment,
                          const AllocOptions& options, CallSite site);
  void before_release_in_graph(Recording& recording, const BlockView& block, Stream stream) noexcept;
  /// A block whose memory goes to `entry`'s graph when it is released. Device memory may come from there too.
  void* allocate_for_graph(const GraphBlocks::Entry& entry, GraphMemory::Order order,
                           const GraphMemory::Barrier& barrier, std::size_t bytes, std::size_t type_alignment,
                           const AllocOptions& options, CallSite site);
  void* take_from_graph(const GraphBlocks::Entry& entry, GraphMemory::Order order,
                        const GraphMemory::Barrier& barrier, const Placement& placement,
                        const Request& request, const AllocOptions& options);
  /// Returns false if the block's memory belongs to no graph. It needs the lock.
  bool give_to_graph(const Remains& remains, const BlockView& pieces) noexcept;
  // user_captures.cpp
  /// Blocks of the same `order` may share memory, unless that order is `unordered`.
  void* allocate_in_users_capture(std::size_t bytes, std::size_t type_alignment, AllocOptions options,
                                  CallSite site, NativeStream stream, GraphMemory::Order order);
  /// Returns whether the block's memory goes to a graph of the program's own when it is released.
  bool keep_for_users_capture(const void* ptr, Stream stream) noexcept;
  /// For a block that came from a stream's cache, and is being released with no stream.
  void keep_if_its_stream_is_captured(const BlockView& block) noexcept;
  void collect_ended_graphs() noexcept;

  // These two are for when `Recording::SlowPaths` are taken.
  void* allocate_beside_graphs(std::size_t bytes, std::size_t type_alignment, const AllocOptions& options,
                               CallSite site);
  void release_beside_graphs(const void* ptr, Stream stream) noexcept;
  /// Check mode neither waits for the block nor paints it at its release, since a graph goes on using it.
  static void stop_guarding(const BlockView& block) noexcept;

  /// For a block that has just been published. If it fails, the block is released.
  void introduce(const void* ptr, std::string_view label, CallSite site);
  void observe(const BlockView& block, std::string_view label, CallSite site);
  PoolSet& pools_of(const AllocOptions& options) {
    return options.pool == nullptr ? pools_.shared() : *options.pool->pools_;
  }
  Request request_for(const Placement& placement, std::size_t bytes, std::size_t alignment,
                      bool guarded) const;

  Space host_space(const Placement& placement) const;
  Space device_space(const Placement& placement) const;
  [[noreturn]] void throw_out_of_memory(const PoolSet& set, const BudgetedAllocator& pool, int device,
                                        std::size_t bytes, std::string_view label);

  Placement adopted_placement(const void* host, const void* device, const AllocOptions& options) const;
  void enter(void* host, void* device, std::size_t bytes, const AllocOptions& options, Marks marks,
             CallSite site);
  void refuse_unmapped(const void* first, std::size_t bytes, std::string_view label) const;
  bool taken(const void* first, std::size_t bytes);
  /// Makes way for an adoption, if the address is on loan.
  void set_loan_aside(const void* first);
  void refuse_overlap(const void* first, std::size_t bytes, std::string_view label);
  bool pin(void* host, std::size_t bytes, int device, std::string_view label);
  void unpin(Placement placement, void* host, std::size_t bytes) noexcept;

  /// False if the block has gone meanwhile, or is not the caller's to release.
  bool release_block(const BlockView& block, StreamRef stream, Ending ending) noexcept;
  void give_memory(PoolSet& pools, const BlockView& block, Extent* host, Extent* device,
                   const StreamRef& stream, bool worked_on, bool idle = false) noexcept;
  /// The stream that a release follows. If that stream is being captured, there is none, and the block's
  /// memory goes to the graph.
  StreamRef resolve_or_keep_for_capture(const void* ptr, Stream stream) noexcept;
  void release_at(const void* ptr, Stream stream) noexcept;
  /// False, with no warning, if no block that a user may release starts there.
  bool try_release_at(const void* ptr, Stream stream) noexcept;
  void finish_marked(Remains remains, BlockObserver* observer, StreamRef stream, Ending ending) noexcept;
  std::string why_not_released(const void* ptr) const;
  void warn_bad_release(const void* ptr) const noexcept;

  Streams& streams_;
  Backend& backend_;
  Registry& registry_;
  PoolDirectory& pools_;
  Reclaimer& reclaimer_;
  const Config& config_;
  BackendTraits traits_;
  Timeline* timeline_;
  bool checks_;
  std::atomic<Observer*> observer_ = nullptr;
  std::atomic<ReleaseListener*> release_listener_ = nullptr;
  std::size_t pinned_fallbacks_ = 0;
  mutable StreamCaches caches_;
  Loans loans_;
  GraphBlocks graph_blocks_;
  UserCaptures user_captures_;
  AllocatorLock held_for_fork_;
};

}  // namespace twinmem::detail

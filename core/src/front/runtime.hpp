#pragma once

#include <memory>

#include <twinmem/config.hpp>

#include "base/settings.hpp"
#include "blocks/adopter.hpp"
#include "front/diagnostics.hpp"
#include "tracking/explicit_syncs.hpp"
#include "tracking/present_blocks.hpp"
#include "tracking/resizer.hpp"
#include "transfer/copier.hpp"

namespace twinmem::detail {

/// Holds one object of each of the core's classes. A member uses only those before it.
class Runtime {
 public:
  explicit Runtime(const Config& settings)
      : config(settings),
        backend(make_backend(config)),
        timeline(config.trace.empty()
                     ? nullptr
                     : std::make_unique<Timeline>(*backend, config.trace, rank_from_environment())),
        streams(*backend),
        pools(streams, registry.index(), config),
        reclaimer(pools, *backend),
        scratch(pools, reclaimer),
        blocks(streams, registry, pools, reclaimer, config, timeline.get()),
        adopter(blocks),
        copier(streams, scratch, copy_threads(config)),
        lookup(streams, registry, blocks),
        mirror_copier(streams, copier, member_table, config.prefetch, timeline.get()),
        residency(streams, reclaimer, blocks, member_table, mirror_copier),
        present_blocks(registry, blocks, residency),
        members(streams, registry, blocks, lookup, member_table, mirror_copier, residency),
        accesses(streams, blocks, lookup, member_table, mirror_copier, residency, members),
        captured_accesses(streams, blocks, copier, member_table, mirror_copier, residency, members, accesses),
        syncs(streams, blocks, copier, lookup, member_table, mirror_copier, residency, members,
              captured_accesses, timeline.get()),
        resizer(streams, registry, blocks, copier, member_table, residency, members),
        diagnostics(config, streams, blocks,
                    config.check ? std::make_unique<Checker>(streams, reclaimer, scratch, blocks, copier,
                                                             config.sides_may_differ)
                                 : nullptr,
                    Reporter::Sources{pools, blocks, mirror_copier, residency}, timeline.get()) {}

  /// Allocates a block with a program's options, which may also ask to make it present for directives.
  void* allocate(std::size_t bytes, std::size_t type_alignment, const AllocOptions& options, CallSite site) {
    if (options.present == nullptr) [[likely]] {
      return blocks.allocate(bytes, type_alignment, options, site);
    }
    void* const block = blocks.allocate(bytes, type_alignment, options, site);
    present_blocks.make_present_or_release(block, options);
    return block;
  }

  /// Counts a buffer for the report, if that is being recorded. The arguments are those of
  /// `StagingStatistics::add`.
  TWINMEM_EXPORT void count_staged(std::string_view call, std::optional<Side> to, std::size_t bytes);

  // NOLINTBEGIN(*-non-private-member-variables-in-classes)
  Registry registry;
  Config config;
  std::unique_ptr<Backend> backend;
  std::unique_ptr<Timeline> timeline;  ///< It is null unless a trace is being written.
  Streams streams;
  PoolDirectory pools;
  Reclaimer reclaimer;
  ScratchAllocator scratch;
  Blocks blocks;
  Adopter adopter;
  Copier copier;
  RangeLookup lookup;
  MemberTable member_table;
  MirrorCopier mirror_copier;
  Residency residency;
  PresentBlocks present_blocks;
  AttachedMembers members;
  TrackedAccesses accesses;
  CapturedAccesses captured_accesses;
  ExplicitSyncs syncs;
  Resizer resizer;
  Diagnostics diagnostics;
  /// Another of twinmem's libraries may set this function, which frees the memory that it no longer uses.
  /// `MemoryManager::trim` calls it first.
  std::atomic<void (*)() noexcept> before_trim = nullptr;
  // NOLINTEND(*-non-private-member-variables-in-classes)
};

/// Returns the process's runtime, and starts it if need be. The runtime is never destroyed.
TWINMEM_EXPORT Runtime& runtime();

/// Returns the process's runtime, or null if it has not started.
TWINMEM_EXPORT Runtime* running() noexcept;

/// Returns the runtime that stages and records intercepted calls. If the process's runtime has not started,
/// it starts an early one, so that the program can still call `initialize` with any settings. The early
/// runtime becomes the process's if those settings are the same.
TWINMEM_EXPORT Runtime& intercepting_runtime();

/// Returns what `intercepting_runtime` would, or null if no runtime has started.
Runtime* newest_runtime() noexcept;

}  // namespace twinmem::detail

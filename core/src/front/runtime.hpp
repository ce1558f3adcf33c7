#pragma once

#include <memory>

#include <twinmem/config.hpp>

#include <array>
#include "base/settings.hpp"
#include "blocks/blocks.hpp"
#include "front/diagnostics.hpp"
#include "tracking/explicit_syncs.hpp"
#include "tracking/present_blocks.hpp"
#include "tracking/resizer.hpp"
#include "transfer/copier.hpp"

namespace twinmem::detail {

/// The layers, wired together, each above those before it.
class Runtime {
 public:
  explicit Runtime(const Config& settings)
      : config(settings),
        backend(make_backend(config)),
        timeline(config.trace.empty()
                     ? nullptr
                     : std::make_unique<Timeline>(*backend, config.trace, launch_from_environment())),
        streams(*backend),
        pools(streams, registry.index(), config),
        reclaimer(pools, *backend),
        scratch(pools, reclaimer),
        blocks(streams, registry, pools, reclaimer, config, timeline.get()),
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
        diagnostics(
            config, streams, blocks,
            config.check ? std::make_unique<Checker>(streams, reclaimer, scratch, blocks, copier) : nullptr,
            Reporter::Sources{pools, blocks, mirror_copier, residency}, timeline.get()) {}

  /// A block with a user's options.
  void* allocate(std::size_t bytes, std::size_t type_alignment, const AllocOptions& options, CallSite site) {
    if (options.present == nullptr) [[likely]] {
      return blocks.allocate(bytes, type_alignment, options, site);
    }
    void* const block = blocks.allocate(bytes, type_alignment, options, site);
    present_blocks.make_present_or_release(block, options);
    return block;
  }

  // NOLINTBEGIN(*-non-private-member-variables-in-classes)
  Registry registry;
  Config config;
  std::unique_ptr<Backend> backend;
  std::unique_ptr<Timeline> timeline;  ///< null unless a trace is wanted
  Streams streams;
  PoolDirectory pools;
  Reclaimer reclaimer;
  ScratchAllocator scratch;
  Blocks blocks;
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
  // NOLINTEND(*-non-private-member-variables-in-classes)
};

/// The process's runtime, started if need be. It is never destroyed.
TWINMEM_EXPORT Runtime& runtime();

/// Another of twinmem's libraries sets this function, which frees the memory that it no longer uses.
inline constinit std::atomic<void (*)() noexcept> release_before_trim = nullptr;

/// Null until it has started.
Runtime* running() noexcept;

/// The runtime that makes loans: the process's, or else one that starts ahead of it. That one becomes the
/// process's if the program then asks for the same settings. Otherwise it only takes its loans back.
Runtime& lender();

/// Those that may have loans out. Either may be null.
std::array<Runtime*, 2> lenders() noexcept;

}  // namespace twinmem::detail

#pragma once

#include "blocks/graph_owned_blocks.hpp"
#include "blocks/placer.hpp"
#include "blocks/stream_caches.hpp"
#include "pool/reclaimer.hpp"
#include "streams/trace_span.hpp"

namespace twinmem::detail {

/// Holds what all classes of this layer work on.
struct BlockContext {
  // NOLINTBEGIN(*-ref-data-members)
  Streams& streams;
  Backend& backend;
  Registry& registry;
  PoolDirectory& pools;
  Reclaimer& reclaimer;
  const Config& config;
  // NOLINTEND(*-ref-data-members)
  BackendTraits traits;
  Timeline* timeline;  ///< It is null unless a trace is being written.
  Placer placer;

  // The allocator's lock guards these members.
  StreamCaches caches;
  GraphOwnedBlocks graph_owned_blocks = {};
  std::size_t pinned_fallbacks = 0;  ///< This many blocks are pageable because pinned memory had run out.
};

}  // namespace twinmem::detail

#pragma once

#include <memory>
#include <string_view>

#include "check/checker.hpp"
#include "report/block_statistics.hpp"
#include "report/interception_statistics.hpp"
#include "trace/timeline.hpp"

namespace twinmem::detail {

/// Refers to the diagnostics that are told about every block. They outlive all blocks.
struct DiagnosticSinks {
  Backend& backend;
  const Blocks& blocks;
  BlockStatistics& statistics;
  InterceptionStatistics& interception;
  Checker* checker;    ///< It is null outside check mode.
  Timeline* timeline;  ///< It is null unless a trace is wanted.
};

/// Returns an observer that passes a block's events to the report and the timeline. If `front_margin` is not
/// zero, it passes them to check mode too.
std::unique_ptr<BlockObserver> observe_block(const DiagnosticSinks& sinks, const BlockView& block,
                                             BlockFlags flags, std::size_t front_margin,
                                             std::string_view label, CallSite site);

}  // namespace twinmem::detail

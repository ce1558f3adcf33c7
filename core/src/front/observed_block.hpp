#pragma once

#include <memory>
#include <string_view>

#include "check/checker.hpp"
#include "front/copy_meter.hpp"
#include "trace/timeline.hpp"

namespace twinmem::detail {

/// Refers to the diagnostics that are told about every block. They outlive all blocks.
struct DiagnosticSinks {
  Backend& backend;
  const Blocks& blocks;
  Reporter& reporter;
  CopyMeter& copy_meter;
  Checker* checker;    ///< It is null outside check mode.
  Timeline* timeline;  ///< It is null unless a trace is wanted.
};

/// Adds the live and the reserved bytes to the timeline, if there is one.
void trace_totals(const DiagnosticSinks& sinks) noexcept;
/// Adds a call's waits for the device, if it made any, to the program's line.
void record_waits(const DiagnosticSinks& sinks, CallTime time) noexcept;

/// Returns an observer that passes a block's events to the report and the timeline. If `front_margin` is not
/// zero, it passes them to check mode too.
std::unique_ptr<BlockObserver> observe_block(const DiagnosticSinks& sinks, const BlockView& block,
                                             BlockFlags flags, std::size_t front_margin,
                                             std::string_view label, CallSite site);

}  // namespace twinmem::detail

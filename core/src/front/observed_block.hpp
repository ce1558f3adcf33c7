#pragma once

#include <memory>
#include <string_view>

#include "check/checker.hpp"
#include "report/accounts.hpp"
#include "trace/timeline.hpp"

namespace twinmem::detail {

/// Those who want to hear of every block. They outlive all blocks.
struct Listeners {
  Backend& backend;
  const Blocks& blocks;
  Accounts& accounts;
  Checker* checker;    ///< null outside check mode
  Timeline* timeline;  ///< null unless a trace is wanted
};

/// Passes what happens to one block on to the report, the timeline and, if `lead` is not zero, check mode.
std::unique_ptr<BlockObserver> observe_block(const Listeners& listeners, const BlockView& block, Marks marks,
                                             std::size_t lead, std::string_view label, CallSite site);

}  // namespace twinmem::detail

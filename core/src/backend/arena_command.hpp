#pragma once

#include <twinmem/arena.hpp>

namespace twinmem::detail {

/// Makes one device thread allocate from an arena for the host or, with no `result`, reset the arena.
struct ArenaCommand {
  ArenaRef arena;
  void** result = nullptr;
  std::size_t bytes = 0;
  std::size_t alignment = 0;

  const void* memory() const { return arena.state_; }

  TWINMEM_PORTABLE void run() const {
    if (result != nullptr) {
      ArenaRef here = arena;
      here.host_reaches_ = true;  // A simulated kernel is host code.
      *result = here.take(bytes, alignment);
      return;
    }
    ArenaState& state = *arena.state_;
    state = {0, state.used > state.high_water ? state.used : state.high_water, 0};
  }
};

}  // namespace twinmem::detail

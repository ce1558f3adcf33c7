#pragma once

#include <array>
#include <span>

#include "transport/connection.hpp"

namespace twinmem::mpi::detail {

/// Lets the progress thread follow a bound exchange over NCCL without calling CUDA.
///
/// A small kernel on each side of NCCL's kernel counts the rounds in pinned memory. Each message to another
/// rank starts with a header that names the exchange, and a third kernel keeps the least and the greatest
/// header that has ever come from each peer. If any of those names another exchange, NCCL has matched the
/// wrong messages.
class NcclRoundCheck {
 public:
  static constexpr std::size_t header_bytes = 16;

  /// Writes the headers into the buffer of outgoing messages, whose base address is set.
  NcclRoundCheck(const Messages& messages, const ConnectionContext& context);

  void before_nccl(const StreamRef& stream) const { count(&Counts::begun, stream); }
  void after_nccl(const StreamRef& stream) const;

  Progress progress() const;
  bool has_seen_wrong_header() const;

  /// Frees the memory, which no stream uses any more.
  void release_idle() noexcept;

 private:
  struct Counts {
    Flag begun;
    Flag complete;
    Flag never_set;
  };

  static Counts& counts_in(const ScratchMemory& memory) { return *reinterpret_cast<Counts*>(memory.data()); }
  void count(Flag Counts::* which, const StreamRef& stream) const;

  Flag header_;
  ScratchMemory counts_on_device_;
  ScratchMemory on_host_;  // It holds the counts, and then the headers that have been seen.
  std::span<Flag> seen_;
  ScratchMemory boxes_;
  std::array<void*, 2> bases_ = {};
};

}  // namespace twinmem::mpi::detail

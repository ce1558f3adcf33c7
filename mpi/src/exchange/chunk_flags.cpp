#include "exchange/chunk_flags.hpp"

#include <algorithm>

namespace twinmem::mpi::detail {
namespace {

/// Each flag has a cache line to itself, since the device and the host each poll some while the other writes.
struct alignas(64) PaddedFlag {
  Flag value;
};

}  // namespace

ChunkFlags::ChunkFlags(std::size_t chunks_out, std::size_t chunks_in, int device)
    : chunks_out_(chunks_out),
      chunks_in_(chunks_in),
      flags_(runtime().scratch.pinned(std::max(chunks_out, chunks_in) * sizeof(PaddedFlag), device)),
      counter_(upload_to_scratch(std::vector<std::byte>(sizeof(std::uint32_t)), device)) {
  for (std::size_t chunk = 0; chunk < std::max(chunks_out, chunks_in); ++chunk) flag(chunk) = 1;
}

Flag& ChunkFlags::flag(std::size_t chunk) const {
  return reinterpret_cast<PaddedFlag*>(flags_.data())[chunk].value;
}

CompletionFlag ChunkFlags::flag_after_packing(std::size_t chunk, StreamBatch& batch) const {
  // If more chunks arrive than are sent, their flags are lowered before the first chunk is packed.
  for (std::size_t extra = chunks_out_; chunk == 0 && extra < chunks_in_; ++extra)
    batch.add({StreamMemOp::Kind::Lower, &flag(extra)});
  return {{StreamMemOp::Kind::Lower, &flag(chunk)}, reinterpret_cast<std::uint32_t*>(counter_.data())};
}

void ChunkFlags::queue_wait_for_arrival(std::size_t chunk, StreamBatch& batch) const {
  batch.add({StreamMemOp::Kind::Await, &flag(chunk)});
}

std::size_t ChunkFlags::count_packed() {
  while (packed_ < chunks_out_ && read_flag(flag(packed_)) == 0) ++packed_;
  return packed_;
}

void ChunkFlags::raise_arrived(std::size_t chunks) {
  const std::size_t lowered = packed_ == chunks_out_ ? chunks_in_ : packed_;
  while (arrived_ < std::min({chunks, lowered, chunks_in_ - 1})) write_flag(flag(arrived_++), Flag{1});
}

void ChunkFlags::end_round() {
  // The flags that the stream does not wait for come first, since it may lower them as soon as it can go on.
  for (std::size_t extra = chunks_in_; extra < chunks_out_; ++extra) write_flag(flag(extra), Flag{1});
  while (arrived_ < chunks_in_) write_flag(flag(arrived_++), Flag{1});
  packed_ = arrived_ = 0;
}

void ChunkFlags::abort() noexcept {
  for (std::size_t chunk = 0; chunk < chunks_in_; ++chunk) abort_waits_on(flag(chunk));
}

void ChunkFlags::release_idle() noexcept {
  flags_.release_idle();
  counter_.release_idle();
}

}  // namespace twinmem::mpi::detail

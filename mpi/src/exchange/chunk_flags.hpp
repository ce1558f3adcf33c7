#pragma once

#include <cstddef>

#include "core/runtime.hpp"
#include "transport/stream_batch.hpp"

namespace twinmem::mpi::detail {

/// These flags in pinned memory pass the chunks of one stage between a stream and the progress thread. Each
/// chunk has one flag. The stream lowers it when it has packed that chunk, and waits for it before it unpacks
/// that chunk. The thread raises it when the peers' chunk has arrived.
class ChunkFlags {
 public:
  ChunkFlags(std::size_t chunks_out, std::size_t chunks_in, int device);

  // The program's thread makes these two calls.

  /// Returns the flag that the stream must write after it has packed the chunk.
  CompletionFlag flag_after_packing(std::size_t chunk, StreamBatch& batch) const;
  void queue_wait_for_arrival(std::size_t chunk, StreamBatch& batch) const;

  // The progress thread makes these calls.

  /// Returns how many of the round's chunks the stream has packed.
  std::size_t count_packed();
  /// Lets the stream unpack the round's first `chunks` chunks, but never the last chunk, after which the
  /// stream would pack the next round over sends that are still in flight.
  void raise_arrived(std::size_t chunks);
  /// Lets the stream unpack every chunk, and so go on to pack the next round.
  void end_round();
  /// Ends every wait of the stream, now and later.
  void abort() noexcept;

  /// Frees the memory, which no stream uses any more.
  void release_idle() noexcept;

 private:
  Flag& flag(std::size_t chunk) const;

  std::size_t chunks_out_;
  std::size_t chunks_in_;
  ScratchMemory flags_;
  ScratchMemory counter_;  // A packing kernel counts its finished thread blocks here.
  std::size_t packed_ = 0;
  std::size_t arrived_ = 0;
};

}  // namespace twinmem::mpi::detail

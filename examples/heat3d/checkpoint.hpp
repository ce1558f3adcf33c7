// Writes and reads heat3d's checkpoints through rank 0, which therefore needs memory for the whole field.
//
// The format belongs to this example, and is no part of twinmem. A file has the 8 bytes "heat3d\n\0", the
// cells along an edge and the step as 32-bit integers, and then every cell as a double, with x fastest. All
// numbers are in the machine's byte order. Nothing in the file depends on the number of ranks.
#pragma once

#include <string>

#include "common/block.hpp"
#include "common/ranks.hpp"

namespace heat3d {

/// Fills the owned cells of `u` on the host from the checkpoint `path`, and returns the checkpoint's step.
/// The call is collective. It throws `example::CollectiveError` if the file is missing, is incomplete, or
/// does not suit `block`.
int read_checkpoint(const example::World& world, const example::Block& block, const std::string& path,
                    twinmem::Array<double>& u);

/// Takes one checkpoint. All calls are collective, and throw `example::CollectiveError` if the file cannot be
/// written. The file gets its name only when it is complete, so a failure leaves an older checkpoint intact.
class CheckpointWriter {
 public:
  /// Checks that `path` can be written, so that a run does not fail only after its steps.
  CheckpointWriter(const example::World& world, const example::Block& block, std::string path);

  /// Gathers the device side of `u`, after the earlier work on `stream`. The download has a stream of its
  /// own, so later work on `stream` overlaps it, and may change `u`.
  void start(twinmem::Array<double>& u, twinmem::Stream stream);
  /// Waits for the download, and writes the file as the state after `step` steps.
  void write(int step);

 private:
  example::World world_;
  int size_;
  std::string path_;
  twinmem::Array<double> whole_;
  twinmem::mpi::Redistribution to_rank_0_;
  twinmem::mpi::BoundExchange gather_;
  twinmem::OwnedStream download_;
};

}  // namespace heat3d

#pragma once

#include <cstdint>
#include <span>
#include <vector>

#include "exchange/arguments.hpp"
#include "services/launches.hpp"
#include "services/scratch.hpp"

namespace twinmem::mpi::detail {

/// Runs a `Census` where the particles are, on the host or on one device. Both calls block until it is done.
class CensusTaker {
 public:
  explicit CensusTaker(int device) : device_(device) {}

  /// Those that leave, or need wrapping, by index. `arrays` are what the census reads, all on one side.
  std::vector<Departure> find(Census census, const Arguments& arrays);
  /// Wraps the positions of those that `find` has just given.
  void wrap(Census census, const Arguments& arrays, std::span<Departure> found);

 private:
  std::span<const Departure> find_on_host(Census census);
  std::span<const Departure> find_on_device(Census census, const StreamRef& stream);
  Departure* pinned_list() const;

  int device_;
  std::size_t capacity_ = 1024;
  std::vector<Departure> host_list_;
  ScratchMemory pinned_;  // the tally's copy, then the list
  ScratchMemory tally_;   // on the device; it is never reset, which saves a launch
  std::uint64_t tally_before_ = 0;
};

}  // namespace twinmem::mpi::detail

#include "communication/packing.hpp"

#include <algorithm>
#include <cstring>

namespace twinmem::detail {

void pack_on_host(Packing direction, const PackJob& job) {
  for (std::uint64_t position = job.begin; position < job.end;) {
    const ByteRun run = job.run_at(position);
    const std::size_t bytes = std::min(run.bytes, job.end - position);
    std::byte* const packed = job.packed + (position - job.begin);
    if (direction == Packing::Pack) {
      std::memcpy(packed, job.address_of(run), bytes);
    } else {
      std::memcpy(job.address_of(run), packed, bytes);
    }
    position += bytes;
  }
}

}  // namespace twinmem::detail

#include <algorithm>
#include <cstdlib>
#include <optional>

#include "support/support.hpp"

namespace twinmem::test {
namespace {

/// Made before twinmem starts, so destroyed after CUDA has shut down.
struct Globals {
  std::optional<OwnedStream> stream;
  Array<std::uint8_t> array;
  Bytes vector = Bytes(4096);
  Adoption adoption;

  Globals() = default;
  Globals(const Globals&) = delete;
  Globals& operator=(const Globals&) = delete;
  ~Globals() {
    array.reset();
    if (manager().debug_count() != 2) std::_Exit(1);
    const Warnings expected_leaks;
    finalize();
  }
};

TEST(Exit, IsSafeWithLiveBlocksAndPendingWork) {
  in_fresh_process([] {
    static Globals globals;
    const OwnedStream& stream = globals.stream.emplace();
    globals.array = Array<std::uint8_t>(mib);
    globals.adoption = Adoption(globals.vector, {.kind = AllocKind::HostPinned});
    auto* const leaked = manager().allocate<std::uint8_t>(mib);
    stall(stream);
    to_device(leaked, mib, stream);
    device_set(on_device(globals.array, Access::Write, stream).data(), mib, 1, stream);
    globals.array.prefetch(Side::Host, stream);
    stream.enqueue([] {});
  });
}

}  // namespace
}  // namespace twinmem::test

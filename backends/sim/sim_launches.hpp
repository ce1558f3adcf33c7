#pragma once

#include "backend/launch_api.hpp"
#include "base/box_operations.hpp"
#include "sim/sim_memory.hpp"

namespace twinmem::detail {

class SimLaunches final : public LaunchApi {
 public:
  SimLaunches(SimStreams& streams, SimMemory& memory) : streams_(streams), memory_(memory) {}

  bool try_copy(const Copy& copy, NativeStream stream) override {
    streams_.faults().check(sim::Call::Copy, "a copy");
    const AddressSpace& addresses = memory_.addresses();
    if (!addresses.is_uniform(copy.to, copy.bytes) || !addresses.is_uniform(copy.from, copy.bytes))
      return false;
    streams_.submit(stream, {[copy] { std::memcpy(copy.to, copy.from, copy.bytes); }});
    return true;
  }
  void copy_many(std::span<const Copy> copies, NativeStream stream) override {
    for (const Copy& copy : copies) memory_.require_accessible({copy.to, copy.from}, stream);
    streams_.faults().check(sim::Call::Copy, "a copy");
    streams_.submit(stream, {[list = std::vector(copies.begin(), copies.end())] {
                      for (const Copy& copy : list) std::memcpy(copy.to, copy.from, copy.bytes);
                    }});
  }
  void copy_box(const BoxCopy& box, void* to, void* from, NativeStream stream) override {
    memory_.require_accessible({to, from}, stream);
    streams_.enqueue(stream, [=] { copy_on_host(box, std::array{to, from}); });
  }
  void fill(void* to, std::size_t bytes, std::span<const std::byte> pattern, NativeStream stream) override {
    memory_.require_accessible({to}, stream);
    streams_.enqueue(
        stream, [=, value = std::vector(pattern.begin(), pattern.end())] { fill_on_host(to, bytes, value); });
  }
  void run(const ArenaCommand& command, NativeStream stream) override {
    memory_.require_accessible({command.memory()}, stream);
    streams_.enqueue(stream, [command] { command.run(); });
  }

 private:
  SimStreams& streams_;
  SimMemory& memory_;
};

}  // namespace twinmem::detail

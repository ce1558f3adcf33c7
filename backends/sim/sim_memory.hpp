#pragma once

#include <cstring>

#include "base/warnings.hpp"
#include "sim/address_space.hpp"
#include "sim/page_advice.hpp"
#include "sim/sim_streams.hpp"

namespace twinmem::detail {

class SimMemory final : public MemoryApi {
 public:
  SimMemory(SimStreams& streams, int devices, std::size_t capacity)
      : streams_(streams), faults_(streams.faults()), addresses_(devices, capacity) {}

  void* allocate(Space space, std::size_t bytes, int device) override {
    return faults_.should_fail(sim::Call::Allocate) ? nullptr : addresses_.allocate(space, bytes, device);
  }
  void deallocate(Space /*space*/, void* memory, std::size_t /*bytes*/, int /*device*/) noexcept override {
    addresses_.deallocate(memory);
  }
  Pinning pin(void* memory, std::size_t bytes, int /*device*/) override {
    return faults_.should_fail(sim::Call::Allocate) ? Pinning::Refused : addresses_.pin(memory, bytes);
  }
  void unpin(void* memory, int /*device*/) noexcept override { addresses_.unpin(memory); }
  Location locate(const void* address) override { return addresses_.locate(address); }
  bool is_mapped(const void* memory, std::size_t bytes) override {
    return locate(memory).type == MemoryType::Pinned && addresses_.is_uniform(memory, bytes);
  }

  void poison(void* memory, std::size_t bytes, NativeStream stream) noexcept override {
    const auto overwrite = [=] { std::memset(memory, 0xFF, bytes); };  // These bytes are NaN at any width.
    if (stream == nullptr) return overwrite();
    or_warn("sim", [&] { streams_.submit(stream, {overwrite}); });
  }

  /// Only a program that asks for a coherent device gets one, so that the kernels of others are still
  /// checked.
  std::optional<std::string_view> enable_system_memory(int /*device*/) override {
    coherent_ = true;
    return std::nullopt;
  }
  void prefetch(const void* /*memory*/, std::size_t /*bytes*/, Side /*to*/, int /*device*/,
                NativeStream /*stream*/) override {
    faults_.check(sim::Call::Hint, "a prefetch");
  }
  void advise(const void* memory, std::size_t bytes, Advice advice, int /*device*/) override {
    faults_.check(sim::Call::Hint, "advice");
    advice_.apply(memory, bytes, advice);
  }

  AddressSpace& addresses() { return addresses_; }
  const PageAdvice& advice() const { return advice_; }

  /// Throws `Error` where a real kernel on the stream would fault: for pageable memory, or another device's.
  void require_accessible(std::initializer_list<const void*> addresses, NativeStream stream) {
    for (const void* address : addresses) {
      const Location location = locate(address);
      if ((location.type == MemoryType::Pageable && !coherent_) ||
          (location.type == MemoryType::Device && location.device != streams_.device_of(stream))) {
        throw Error(fmt::format("twinmem: sim: a kernel on device {} cannot reach {}",
                                streams_.device_of(stream), address));
      }
    }
  }

 private:
  SimStreams& streams_;
  Faults& faults_;
  std::atomic<bool> coherent_ = false;
  AddressSpace addresses_;
  PageAdvice advice_;
};

}  // namespace twinmem::detail

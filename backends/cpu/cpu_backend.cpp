#include "cpu/cpu_backend.hpp"

#include <array>
#include <cstring>

#include "base/box_operations.hpp"
#include "base/host_memory.hpp"
#include "base/sizes.hpp"

namespace twinmem::detail {
namespace {

class CpuBackend final : public Backend {
 public:
  explicit CpuBackend(std::string_view missing)
      : Backend({.name = "cpu", .discrete = false, .missing = missing}) {}

  int current_device() override { return 0; }
  void set_device(int /*device*/) override {}
  void set_default_device(int /*device*/) override {}
  DeviceChoice enter_device(int /*device*/) override { return 0; }
  void leave_device(DeviceChoice /*before*/) noexcept override {}
  std::size_t capacity(int /*device*/) override { return physical_memory(); }
  bool shares_managed_memory(int /*device*/) override { return true; }

  void* allocate(Space /*space*/, std::size_t bytes, int /*device*/) override { return map_pages(bytes); }
  void deallocate(Space /*space*/, void* memory, std::size_t bytes, int /*device*/) noexcept override {
    unmap_pages(memory, bytes);
  }
  Pinning pin(void* /*memory*/, std::size_t /*bytes*/, int /*device*/) override { return Pinning::Done; }
  void unpin(void* /*memory*/, int /*device*/) noexcept override {}
  Location locate(const void* /*address*/) override { return {MemoryType::Pageable, 0}; }

  void* allocate_shared(std::size_t /*bytes*/, int /*device*/, SharedHandle& /*handle*/) override {
    return nullptr;
  }
  void deallocate_shared(void* /*memory*/, int /*device*/) noexcept override {}
  void* open_shared(const SharedHandle& /*handle*/, int /*device*/) override { return nullptr; }
  void close_shared(void* /*memory*/, int /*device*/) noexcept override {}

  // No work is ever pending, so a handle needs only to be distinct.
  NativeStream create_stream(int /*device*/) override {
    return reinterpret_cast<NativeStream>(new std::byte);
  }
  void destroy_stream(NativeStream stream) noexcept override { delete reinterpret_cast<std::byte*>(stream); }
  std::uint64_t stream_id(NativeStream stream) override { return address_of(stream); }
  int stream_device(NativeStream /*stream*/) override { return 0; }
  bool capturing(NativeStream /*stream*/) override { return false; }
  bool idle(NativeStream /*stream*/) override { return true; }
  void wait_stream(NativeStream /*stream*/) override {}
  void wait_device(int /*device*/) override {}
  void enqueue(NativeStream /*stream*/, std::function<void()> host_work) override { host_work(); }
  void call(NativeStream /*stream*/, const std::function<void()>& host_work) override { host_work(); }

  NativeEvent create_event(int /*device*/) override { return nullptr; }
  void destroy_event(NativeEvent /*event*/) noexcept override {}
  void record(NativeEvent /*event*/, NativeStream /*stream*/) override {}
  bool done(NativeEvent /*event*/) override { return true; }
  void wait_event(NativeEvent /*event*/) override {}
  void order_after(NativeEvent /*event*/, NativeStream /*stream*/) override {}

  bool try_copy(const Copy& copy, NativeStream /*stream*/) override {
    std::memcpy(copy.to, copy.from, copy.bytes);
    return true;
  }
  void copy_many(std::span<const Copy> copies, NativeStream /*stream*/) override {
    for (const Copy& copy : copies) std::memcpy(copy.to, copy.from, copy.bytes);
  }
  void copy_box(const BoxCopy& box, void* to, void* from, NativeStream /*stream*/) override {
    copy_on_host(box, std::array{to, from});
  }
  void copy_boxes(const BoxTable& table, std::span<void* const> bases, NativeStream /*stream*/) override {
    copy_on_host(table, bases);
  }
  void reduce(const Reduction& reduction, std::size_t /*values*/, std::span<void* const> bases,
              NativeStream /*stream*/) override {
    reduce_share(reduction, bases.data(), 0, 1);
  }
  void fill(void* to, std::size_t bytes, std::span<const std::byte> pattern,
            NativeStream /*stream*/) override {
    fill_on_host(to, bytes, pattern);
  }
  void run(const ArenaCommand& command, NativeStream /*stream*/) override { command.run(); }
  void run_partition(const Partition& partition, NativeStream /*stream*/) override {
    run_partition_on_host(partition);
  }
  void advise(const void* /*memory*/, std::size_t /*bytes*/, Advice /*advice*/, int /*device*/) override {}
  void migrate(const void* /*memory*/, std::size_t /*bytes*/, Side /*to*/, int /*device*/,
               NativeStream /*stream*/) override {}
};

}  // namespace

std::unique_ptr<Backend> make_cpu_backend(std::string_view missing) {
  return std::make_unique<CpuBackend>(missing);
}

}  // namespace twinmem::detail

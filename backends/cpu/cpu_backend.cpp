#include "cpu/cpu_backend.hpp"

#include <array>
#include <atomic>
#include <cstdint>
#include <cstring>

#include <twinmem/error.hpp>

#include "base/box_operations.hpp"
#include "base/host_memory.hpp"
#include "base/sizes.hpp"
#include "communication/communication_api.hpp"

namespace twinmem::detail {
namespace {

[[noreturn]] void throw_no_captures() { throw Error("twinmem: the cpu backend has no captures"); }
[[noreturn]] void throw_no_flags() { throw Error("twinmem: the cpu backend has no flags"); }

class CpuDevices final : public DeviceApi {
 public:
  int current() override { return 0; }
  void set_current(int /*device*/) override {}
  void set_default(int /*device*/) override {}
  Selection select(int /*device*/) override { return 0; }
  void restore(Selection /*before*/) noexcept override {}
  std::size_t capacity(int /*device*/) override { return physical_memory(); }
  std::string model(int /*device*/) override { return "cpu"; }
  DeviceIdentity identity(int /*device*/) override { return {}; }
};

/// No work is ever pending, so a stream's handle only has to be distinct. It is also the stream's id, so it
/// is never reused.
class CpuStreams final : public StreamApi {
 public:
  NativeStream create(int /*device*/) override {
    // The handles start above those of CUDA's default streams.
    static std::atomic<std::uintptr_t> next = 16;
    return reinterpret_cast<NativeStream>(next++);  // NOLINT(performance-no-int-to-ptr)
  }
  void destroy(NativeStream /*stream*/) noexcept override {}
  StreamId id_of(NativeStream stream) override { return address_of(stream); }
  int device_of(NativeStream /*stream*/) override { return 0; }
  bool is_capturing(NativeStream /*stream*/) override { return false; }
  bool is_idle(NativeStream /*stream*/) override { return true; }
  void synchronize(NativeStream /*stream*/) override {}
  void synchronize_device(int /*device*/) override {}
  void enqueue(NativeStream /*stream*/, std::function<void()> host_work) override { host_work(); }
  void enqueue_by_reference(NativeStream /*stream*/, const std::function<void()>& host_work) override {
    host_work();
  }
};

class CpuEvents final : public EventApi {
 public:
  NativeEvent create(int /*device*/) override { return nullptr; }
  void destroy(NativeEvent /*event*/) noexcept override {}
  void record(NativeEvent /*event*/, NativeStream /*stream*/) override {}
  bool query(NativeEvent /*event*/) override { return true; }
  void synchronize(NativeEvent /*event*/) override {}
  void make_wait(NativeEvent /*event*/, NativeStream /*stream*/) override {}
};

class CpuMemory final : public MemoryApi {
 public:
  void* allocate(Space /*space*/, std::size_t bytes, int /*device*/) override { return map_pages(bytes); }
  void deallocate(Space /*space*/, void* memory, std::size_t bytes, int /*device*/) noexcept override {
    unmap_pages(memory, bytes);
  }
  Pinning pin(void* /*memory*/, std::size_t /*bytes*/, int /*device*/) override { return Pinning::Done; }
  void unpin(void* /*memory*/, int /*device*/) noexcept override {}
  Location locate(const void* /*address*/) override { return {MemoryType::Pageable, 0}; }
  void prefetch(const void* /*memory*/, std::size_t /*bytes*/, Side /*to*/, int /*device*/,
                NativeStream /*stream*/) override {}
  void advise(const void* /*memory*/, std::size_t /*bytes*/, Advice /*advice*/, int /*device*/) override {}
};

class CpuLaunches final : public LaunchApi {
 public:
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
  void fill(void* to, std::size_t bytes, std::span<const std::byte> pattern,
            NativeStream /*stream*/) override {
    fill_on_host(to, bytes, pattern);
  }
  void run(const ArenaCommand& command, NativeStream /*stream*/) override { command.run(); }
};

class CpuGraphs final : public GraphApi {
 public:
  std::unique_ptr<GraphCapture> begin_capture(NativeStream /*stream*/) override { throw_no_captures(); }
  std::uint64_t capture_id(NativeStream /*stream*/) override { return 0; }
  void keep_with_graph(NativeStream /*stream*/, const std::shared_ptr<void>& /*object*/) override {
    throw_no_captures();
  }
};

class CpuCommunication final : public CommunicationApi {
 public:
  void* allocate_shared(std::size_t /*bytes*/, int /*device*/, SharedHandle& /*handle*/) override {
    return nullptr;
  }
  void deallocate_shared(void* /*memory*/, int /*device*/) noexcept override {}
  void* open_shared(const SharedHandle& /*handle*/, int /*device*/) override { return nullptr; }
  void close_shared(void* /*memory*/, int /*device*/) noexcept override {}

  void copy_boxes(const BoxTable& table, std::span<void* const> bases, NativeStream /*stream*/) override {
    copy_on_host(table, bases);
  }
  void reduce(const RowReduction& reduction, std::size_t /*values*/, std::span<void* const> bases,
              NativeStream /*stream*/) override {
    reduce_on_host(reduction, bases);
  }
  void run_pass(const FieldPass& pass, NativeStream /*stream*/) override { run_pass_on_host(pass); }
  void pack(Packing direction, std::span<const PackJob> jobs, NativeStream /*stream*/) override {
    for (const PackJob& job : jobs) pack_on_host(direction, job);
  }
  void run_partition(const Partition& partition, NativeStream /*stream*/) override {
    run_partition_on_host(partition);
  }

  bool supports_stream_mem_ops(int /*device*/) override { return false; }
  void queue_stream_mem_ops(std::span<const StreamMemOp> /*steps*/, NativeStream /*stream*/) override {
    throw_no_flags();
  }
  void signal_round(const RoundSignal& /*signal*/, NativeStream /*stream*/) override { throw_no_flags(); }
  std::unique_ptr<GraphExec> build_graph(NativeStream /*stream*/,
                                         const std::function<void()>& /*work*/) override {
    throw_no_captures();
  }
};

}  // namespace

std::unique_ptr<Backend> make_cpu_backend(std::string_view missing) {
  Backend::Parts parts;
  parts.devices = std::make_unique<CpuDevices>();
  parts.streams = std::make_unique<CpuStreams>();
  parts.events = std::make_unique<CpuEvents>();
  parts.memory = std::make_unique<CpuMemory>();
  parts.launches = std::make_unique<CpuLaunches>();
  parts.graphs = std::make_unique<CpuGraphs>();
  parts.profiler = std::make_unique<ProfilerApi>();
  parts.communication = std::make_shared<CpuCommunication>();
  return std::make_unique<Backend>(BackendTraits{.name = "cpu", .discrete = false, .missing = missing},
                                   std::move(parts));
}

}  // namespace twinmem::detail

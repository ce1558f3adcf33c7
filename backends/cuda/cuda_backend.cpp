#include "cuda/cuda_backend.hpp"

#include <fmt/core.h>
#include <nvtx3/nvToolsExt.h>

#include <algorithm>
#include <array>
#include <bit>
#include <mutex>
#include <optional>
#include <set>
#include <vector>

#include <twinmem/error.hpp>

#include "base/host_memory.hpp"
#include "base/locks.hpp"
#include "base/settings.hpp"
#include "base/sizes.hpp"
#include "base/warnings.hpp"
#include "cuda/attributes.hpp"
#include "cuda/calls.hpp"
#include "cuda/device_waits.hpp"
#include "cuda/flags.hpp"
#include "cuda/graphs.hpp"
#include "cuda/kernels.hpp"
#include "cuda/stamps.hpp"

namespace twinmem::detail {
namespace {

using cuda::attribute;
using cuda::check;
using cuda::properties_of;
using cuda::submit;
using cuda::succeeds;

class CudaBackend final : public Backend {
 public:
  CudaBackend(int devices, int threads)
      : Backend({.name = "cuda",
                 .platform = Platform::Cuda,
                 .device_count = devices,
                 .survives_fork = false,
                 .uses_host_page_tables = cuda::any_uses_host_page_tables(devices)}),
        threads_(threads) {
    for (int device = 0; device < devices; ++device) {
      shares_managed_.push_back(attribute(cudaDevAttrConcurrentManagedAccess, device));
      pins_in_place_ = pins_in_place_ && attribute(cudaDevAttrHostRegisterSupported, device) &&
                       attribute(cudaDevAttrCanUseHostPointerForRegisteredMem, device);
    }
    cuda::set_device_count(devices);
    cuda::watch_for_exit();
  }

  bool exiting() const override { return cuda::exiting(); }
  bool too_late() override {
    if (cuda::exiting())
      warn("the process is exiting and CUDA has shut down, so device work was left undone");
    return cuda::exiting();
  }

  int current_device() override { return cuda::current_device(); }
  void set_device(int device) override { cuda::set_device(device); }
  void set_default_device(int device) override { cuda::set_default_device(device); }
  DeviceChoice enter_device(int device) override { return address_of(cuda::enter_device(device)); }
  void leave_device(DeviceChoice before) noexcept override {
    cuda::leave_device(reinterpret_cast<CUcontext>(before));  // NOLINT(performance-no-int-to-ptr)
  }
  std::size_t capacity(int device) override { return properties_of(device).totalGlobalMem; }
  std::string model(int device) override { return properties_of(device).name; }
  DeviceIdentity identity(int device) override {
    return std::bit_cast<DeviceIdentity>(properties_of(device).uuid);
  }
  bool shares_managed_memory(int device) override {
    return shares_managed_[static_cast<std::size_t>(device)];
  }

  std::optional<std::string_view> admit_system_memory(int device) override {
    if (!attribute(cudaDevAttrPageableMemoryAccess, device)) return "it cannot reach pageable memory";
    if (!attribute(cudaDevAttrPageableMemoryAccessUsesHostPageTables, device))
      return "it reaches pageable memory only through page faults (HMM)";
    return std::nullopt;
  }

  void* allocate(Space space, std::size_t bytes, int device) override {
    if (space == Space::Pageable) return map_pages(bytes);
    if (space == Space::Pinned && bytes > physical_memory()) return nullptr;
    if (void* const pinned = space == Space::Pinned ? map_and_pin(bytes, device) : nullptr) return pinned;
    const cuda::OnDevice scope(device);
    void* memory = nullptr;
    const auto take = [&] {
      if (space == Space::Device) return cudaMalloc(&memory, bytes);
      if (space == Space::Unified) return cudaMallocManaged(&memory, bytes, cudaMemAttachGlobal);
      return cudaHostAlloc(&memory, bytes, cudaHostAllocPortable | cudaHostAllocMapped);
    };
    const cudaError_t status = check("allocating CUDA memory", take, {cudaErrorMemoryAllocation});
    context_exists(device);
    return status == cudaSuccess ? memory : nullptr;
  }

  void deallocate(Space space, void* memory, std::size_t bytes, int device) noexcept override {
    if (space == Space::Pageable || (space == Space::Pinned && forget_mapping(memory))) {
      if (space == Space::Pinned) unpin(memory, device);
      if (!cuda::exiting()) unmap_pages(memory, bytes);
    } else {
      clean_up_on(device, [&] { return space == Space::Pinned ? cudaFreeHost(memory) : cudaFree(memory); });
    }
  }

  Pinning pin(void* memory, std::size_t bytes, int device) override {
    if (!pins_in_place_ || cuda::exiting()) return Pinning::Refused;
    const cuda::OnDevice scope(device);
    const cudaError_t status = check(
        "cudaHostRegister",
        [&] { return cudaHostRegister(memory, bytes, cudaHostRegisterPortable | cudaHostRegisterMapped); },
        {cudaErrorHostMemoryAlreadyRegistered, cudaErrorMemoryAllocation, cudaErrorInvalidValue,
         cudaErrorOperatingSystem, cudaErrorNotSupported});
    context_exists(device);
    if (status == cudaErrorNotSupported) pins_in_place_ = false;  // whatever the device's attributes said
    if (status == cudaErrorHostMemoryAlreadyRegistered) return Pinning::AlreadyPinned;
    return status == cudaSuccess ? Pinning::Done : Pinning::Refused;
  }
  void unpin(void* memory, int device) noexcept override {
    clean_up_on(device, [&] { return cudaHostUnregister(memory); });
  }

  Location locate(const void* address) override {
    cudaPointerAttributes found = {};
    check("cudaPointerGetAttributes", [&] { return cudaPointerGetAttributes(&found, address); });
    if (found.type == cudaMemoryTypeDevice) return {MemoryType::Device, found.device};
    if (found.type == cudaMemoryTypeManaged) return {MemoryType::Unified, found.device};
    return {found.type == cudaMemoryTypeHost ? MemoryType::Pinned : MemoryType::Pageable, 0};
  }

  void* allocate_shared(std::size_t bytes, int device, SharedHandle& handle) override {
    void* const memory = allocate(Space::Device, bytes, device);
    cudaIpcMemHandle_t exported = {};
    const cuda::OnDevice scope(device);
    if (memory == nullptr || !succeeds([&] { return cudaIpcGetMemHandle(&exported, memory); })) {
      deallocate_shared(memory, device);
      return nullptr;
    }
    handle = std::bit_cast<SharedHandle>(exported);
    return memory;
  }
  void deallocate_shared(void* memory, int device) noexcept override {
    clean_up_on(device, [&] { return cudaFree(memory); });
  }
  void* open_shared(const SharedHandle& handle, int device) override {
    const cuda::OnDevice scope(device);
    void* memory = nullptr;
    const auto open = [&] {
      return cudaIpcOpenMemHandle(&memory, std::bit_cast<cudaIpcMemHandle_t>(handle),
                                  cudaIpcMemLazyEnablePeerAccess);
    };
    return succeeds(open) ? memory : nullptr;
  }
  void close_shared(void* memory, int device) noexcept override {
    clean_up_on(device, [&] { return cudaIpcCloseMemHandle(memory); });
  }

  NativeStream create_stream(int device) override {
    const cuda::OnDevice scope(device);
    cudaStream_t stream = cudaStreamLegacy;  // what is left once the process is exiting
    check("cudaStreamCreateWithFlags",
          [&] { return cudaStreamCreateWithFlags(&stream, cudaStreamNonBlocking); });
    context_exists(device);
    return stream;
  }
  void destroy_stream(NativeStream stream) noexcept override {
    succeeds([&] { return cudaStreamDestroy(stream); });
  }
  std::uint64_t stream_id(NativeStream stream) override {
    unsigned long long id = 0;
    submit("cudaStreamGetId", [&] { return cudaStreamGetId(stream, &id); });
    return id + 1;
  }
  int stream_device(NativeStream stream) override { return cuda::device_of_stream(stream); }
  bool capturing(NativeStream stream) override {
    if (cuda::exiting()) return false;
    CUstreamCaptureStatus status = CU_STREAM_CAPTURE_STATUS_NONE;
    if (driver_is_capturing_(stream, &status) != CUDA_SUCCESS) return cuda::capturing(stream);
    return status != CU_STREAM_CAPTURE_STATUS_NONE;
  }
  bool idle(NativeStream stream) override {
    return check("cudaStreamQuery", [&] { return cudaStreamQuery(stream); }, {cudaErrorNotReady}) ==
           cudaSuccess;
  }
  void wait_stream(NativeStream stream) override {
    check("cudaStreamSynchronize", [&] { return cudaStreamSynchronize(stream); });
  }
  void wait_device(int device) override {
    if (!cuda::has_context(device)) return;
    device_waits_.wait(device);
  }

  void enqueue(NativeStream stream, std::function<void()> host_work) override {
    if (too_late()) return;
    using Work = std::function<void()>;
    auto work = std::make_unique<Work>(std::move(host_work));
    const auto run = [](void* data) {
      if (cuda::exiting()) return;  // what it refers to may be gone
      (*std::unique_ptr<Work>(static_cast<Work*>(data)))();
    };
    submit("cudaLaunchHostFunc", [&] { return cudaLaunchHostFunc(stream, run, work.get()); });
    work.release();  // NOLINT(bugprone-unused-return-value): the callback owns it now
  }

  void call(NativeStream stream, const std::function<void()>& host_work) override {
    if (too_late()) return;
    const auto run = [](void* work) {
      if (!cuda::exiting()) (*static_cast<const std::function<void()>*>(work))();
    };
    void* const work = const_cast<std::function<void()>*>(&host_work);  // NOLINT(*-const-cast)
    submit("cudaLaunchHostFunc", [&] { return cudaLaunchHostFunc(stream, run, work); });
  }

  std::unique_ptr<Stamp> stamp(NativeStream stream) override {
    const int device = stream_device(stream);
    const cuda::OnDevice scope(device);
    return stamps_.take(stream, device);
  }
  void push_range(const std::string& name) noexcept override { nvtxRangePushA(name.c_str()); }
  void pop_range() noexcept override { nvtxRangePop(); }

  NativeEvent create_event(int device) override {
    const cuda::OnDevice scope(device);
    cudaEvent_t event = nullptr;
    check("cudaEventCreateWithFlags",
          [&] { return cudaEventCreateWithFlags(&event, cudaEventDisableTiming); });
    return event;
  }
  void destroy_event(NativeEvent event) noexcept override {
    succeeds([&] { return cudaEventDestroy(event); });
  }
  void record(NativeEvent event, NativeStream stream) override {
    submit("cudaEventRecord", [&] { return cudaEventRecord(event, stream); });
  }
  bool done(NativeEvent event) override {
    return check("cudaEventQuery", [&] { return cudaEventQuery(event); }, {cudaErrorNotReady}) == cudaSuccess;
  }
  void wait_event(NativeEvent event) override {
    check("cudaEventSynchronize", [&] { return cudaEventSynchronize(event); });
  }
  void order_after(NativeEvent event, NativeStream stream) override {
    submit("cudaStreamWaitEvent", [&] { return cudaStreamWaitEvent(stream, event, 0); });
  }

  bool try_copy(const Copy& copy, NativeStream stream) override {
    const auto start = [&] {
      return cudaMemcpyAsync(copy.to, copy.from, copy.bytes, cudaMemcpyDefault, stream);
    };
    return too_late() || submit("cudaMemcpyAsync", start, {cudaErrorInvalidValue}) == cudaSuccess;
  }

  void copy_many(std::span<const Copy> copies, NativeStream stream) override {
    if (too_late()) return;
    // A copy engine is a little faster than a kernel, but takes over a microsecond to start on each piece.
    // A launch costs about as much as two or three of those starts.
    const std::size_t engine_bytes = copies.size() <= 3 ? 0 : copies.size() <= 8 ? 256 * kib : mib;
    const auto suits_engine = [&](const Copy& copy) { return copy.bytes >= engine_bytes; };
    if (std::ranges::all_of(copies, suits_engine)) {
      cuda::copy_batch(copies, stream);
      return;
    }
    std::vector<Copy> large;
    std::array<Copy, copies_a_launch> small;  // NOLINT(*-member-init): filled before it is read
    std::size_t count = 0;
    for (const Copy& copy : copies) {
      if (suits_engine(copy)) {
        large.push_back(copy);
      } else {
        small.at(count++) = copy;
      }
      if (count == small.size() || (count != 0 && &copy == &copies.back())) {
        launch(stream, [&] { return cuda::launch_pieces({small.data(), count}, stream); });
        count = 0;
      }
    }
    cuda::copy_batch(large, stream);
  }

  void copy_box(const BoxCopy& box, void* to, void* from, NativeStream stream) override {
    const Shape& shape = box.shape;
    std::byte* const first_to = static_cast<std::byte*>(to) + box.to.offset;
    const std::byte* const first_from = static_cast<const std::byte*>(from) + box.from.offset;
    constexpr std::size_t engine_row_bytes = 1024;
    constexpr std::size_t max_pitch = (std::size_t{1} << 31U) - 1;
    if (shape.rows == 1) {
      const Copy whole = {first_to, first_from, shape.row_bytes};
      copy_many({&whole, 1}, stream);
    } else if (shape.planes == 1 && shape.row_bytes >= engine_row_bytes &&
               std::max(box.to.row_stride, box.from.row_stride) <= max_pitch && !too_late()) {
      submit("cudaMemcpy2DAsync", [&] {
        return cudaMemcpy2DAsync(first_to, box.to.row_stride, first_from, box.from.row_stride,
                                 shape.row_bytes, shape.rows, cudaMemcpyDefault, stream);
      });
    } else {
      launch(stream, [&] { return cuda::launch_box(box, to, from, stream); });
    }
  }
  void copy_boxes(const BoxTable& table, std::span<void* const> bases, NativeStream stream) override {
    if (table.completion && !cuda::kernel_writes_flag(table)) {
      BoxTable without_flag = table;
      without_flag.completion = {};
      launch(stream, [&] { return cuda::launch_boxes(without_flag, bases, stream); });
      return queue_stream_mem_ops({&table.completion.step, 1}, stream);
    }
    launch(stream, [&] { return cuda::launch_boxes(table, bases, stream); });
  }
  void reduce(const Reduction& reduction, std::size_t values, std::span<void* const> bases,
              NativeStream stream) override {
    launch(stream, [&] { return cuda::launch_reduction(reduction, values, bases, stream); });
  }
  void fill(void* to, std::size_t bytes, std::span<const std::byte> pattern, NativeStream stream) override {
    launch(stream, [&] { return cuda::launch_fill(to, bytes, pattern, stream); });
  }
  void run(const ArenaCommand& command, NativeStream stream) override {
    launch(stream, [&] { return cuda::launch_command(command, stream); });
  }
  void run_partition(const Partition& partition, NativeStream stream) override {
    launch(stream, [&] { return cuda::launch_partition(partition, stream); });
  }

  std::unique_ptr<GraphCapture> begin_capture(NativeStream stream) override {
    return cuda::begin_capture(stream);
  }
  std::unique_ptr<Replay> build_graph(NativeStream stream, const std::function<void()>& work) override {
    return cuda::build_graph(stream, work);
  }
  std::uint64_t capture_id(NativeStream stream) override { return cuda::capture_id(stream); }
  void keep_with_graph(NativeStream stream, std::shared_ptr<void> object) override {
    cuda::keep_with_graph(stream, std::move(object));
  }
  bool supports_stream_mem_ops(int device) override { return cuda::supports_stream_mem_ops(device); }
  void queue_stream_mem_ops(std::span<const StreamMemOp> steps, NativeStream stream) override {
    launch(stream, [&] { return cuda::queue_stream_mem_ops(steps, stream), cudaSuccess; });
  }
  void signal(const Signal& signal, NativeStream stream) override {
    launch(stream, [&] { return cuda::launch_signal(signal, stream); });
  }
  void load_kernels(int device) override {
    const cuda::OnDevice scope(device);
    check("loading kernels", cuda::load_kernels);
  }

  void advise(const void* memory, std::size_t bytes, Advice advice, int device) override {
    const auto tell = [&](cudaMemoryAdvise what, std::optional<int> where) {
      if (shares_managed_memory(where.value_or(device))) {
        check("cudaMemAdvise", [&] { return cuda::advise(memory, bytes, what, where); });
      }
    };
    const bool for_host = advice == Advice::PreferHost || advice == Advice::AccessedByHost;
    const std::optional<int> where = for_host ? std::nullopt : std::optional(device);
    if (advice == Advice::PreferHost || advice == Advice::PreferDevice)
      return tell(cudaMemAdviseSetPreferredLocation, where);
    if (advice == Advice::ReadMostly) return tell(cudaMemAdviseSetReadMostly, where);
    if (advice != Advice::None) return tell(cudaMemAdviseSetAccessedBy, where);
    tell(cudaMemAdviseUnsetPreferredLocation, {});
    tell(cudaMemAdviseUnsetReadMostly, {});
    tell(cudaMemAdviseUnsetAccessedBy, {});
    for (int each = 0; each < traits().device_count; ++each) tell(cudaMemAdviseUnsetAccessedBy, each);
  }
  void migrate(const void* memory, std::size_t bytes, Side to, int device, NativeStream stream) override {
    if (!shares_managed_memory(device)) return;
    check("cudaMemPrefetchAsync", [&] { return cuda::prefetch(memory, bytes, to, device, stream); });
  }

 private:
  template <class Call>
  void clean_up_on(int device, const Call& call) noexcept {
    or_warn("returning memory to CUDA", [&] {
      const cuda::OnDevice scope(device);
      succeeds(call);
    });
  }

  template <class Launch>
  void launch(NativeStream stream, const Launch& start) {
    if (too_late()) return;
    std::optional<cuda::OnDevice> scope;
    if (traits().device_count > 1) scope.emplace(stream_device(stream));
    submit("a kernel launch", start);
  }

  /// Pinning huge pages that are already backed takes about half the time of cudaHostAlloc. With the host's
  /// page tables, cudaHostRegister only populates the pages, which may then move, so this returns null.
  void* map_and_pin(std::size_t bytes, int device) {
    if (!pins_in_place_ || traits().uses_host_page_tables) return nullptr;
    const auto unmap = [bytes](void* memory) { unmap_pages(memory, bytes); };
    std::unique_ptr<void, decltype(unmap)> pages(map_pages(bytes), unmap);
    if (!pages) return nullptr;
    prepare_for_pinning(pages.get(), bytes, threads_);
    std::set<void*> entry = {pages.get()};
    if (pin(pages.get(), bytes, device) != Pinning::Done) return nullptr;
    const std::scoped_lock lock(mutex_);
    mappings_.merge(entry);
    return pages.release();
  }

  /// False for pinned memory that came from `cudaHostAlloc`.
  bool forget_mapping(void* memory) noexcept {
    const std::scoped_lock lock(mutex_);
    return mappings_.erase(memory) != 0;
  }

  void context_exists(int device) {
    std::call_once(contexts_.at(static_cast<std::size_t>(device)), cuda::watch_for_exit);
  }

  // The pointer is kept here because every release on a stream calls the function.
  PFN_cuStreamIsCapturing_v10000 driver_is_capturing_ = cuda::driver().stream_is_capturing;
  cuda::Stamps stamps_;
  cuda::DeviceWaits device_waits_;
  int threads_;
  std::atomic<bool> pins_in_place_ = true;
  Mutex<LockRank::Leaf> mutex_;
  std::set<void*> mappings_;  // pinned memory from `map_and_pin`
  std::vector<bool> shares_managed_;
  std::array<std::once_flag, max_devices> contexts_;
};

}  // namespace

std::unique_ptr<Backend> make_cuda_backend(const Config& config, std::string_view& missing) {
  int devices = 0;
  const cudaError_t status = submit("cudaGetDeviceCount", [&] { return cudaGetDeviceCount(&devices); },
                                    {cudaErrorNoDevice, cudaErrorInsufficientDriver, cudaErrorStubLibrary});
  if (status == cudaSuccess && devices > 0) {
    return std::make_unique<CudaBackend>(std::min(devices, max_devices), copy_threads(config));
  }
  // One status covers both a missing driver and one that is too old, and only the first may pass quietly.
  int driver = 0;
  succeeds([&] { return cudaDriverGetVersion(&driver); });
  if (status == cudaErrorInsufficientDriver && driver != 0) {
    throw Error(
        fmt::format("twinmem: the NVIDIA driver supports CUDA {}.{}, but twinmem was built with CUDA {}; "
                    "update it, rebuild, or set TWINMEM_BACKEND=cpu",
                    driver / 1000, driver % 1000 / 10, CUDART_VERSION / 1000));
  }
  missing = status == cudaErrorNoDevice || status == cudaSuccess ? "CUDA device" : "NVIDIA driver";
  return nullptr;
}

}  // namespace twinmem::detail

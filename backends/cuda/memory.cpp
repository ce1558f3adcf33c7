#include <array>
#include <mutex>
#include <set>
#include <vector>

#include "base/host_memory.hpp"
#include "base/locks.hpp"
#include "base/sizes.hpp"
#include "cuda/calls.hpp"
#include "cuda/driver.hpp"
#include "cuda/parts.hpp"

namespace twinmem::detail::cuda {
namespace {

class CudaMemory final : public MemoryApi {
 public:
  CudaMemory(const BackendTraits& traits, int threads) : traits_(traits), threads_(threads) {
    for (int device = 0; device < traits.device_count; ++device) {
      concurrent_managed_access_.push_back(attribute(cudaDevAttrConcurrentManagedAccess, device));
      can_register_ = can_register_ && attribute(cudaDevAttrHostRegisterSupported, device) &&
                      attribute(cudaDevAttrCanUseHostPointerForRegisteredMem, device);
    }
  }

  void* allocate(Space space, std::size_t bytes, int device) override {
    if (space == Space::Pageable) return map_pages(bytes);
    if (space == Space::Pinned && bytes > physical_memory()) return nullptr;
    if (void* const pinned = space == Space::Pinned ? map_and_pin(bytes, device) : nullptr) return pinned;
    const OnDevice scope(device);
    void* memory = nullptr;
    const auto call = [&] {
      if (space == Space::Device) return cudaMalloc(&memory, bytes);
      if (space == Space::Unified) return cudaMallocManaged(&memory, bytes, cudaMemAttachGlobal);
      return cudaHostAlloc(&memory, bytes, cudaHostAllocPortable | cudaHostAllocMapped);
    };
    const cudaError_t status = check("allocating CUDA memory", call, {cudaErrorMemoryAllocation});
    watch_for_exit_after_context(device);
    return status == cudaSuccess ? memory : nullptr;
  }

  void deallocate(Space space, void* memory, std::size_t bytes, int device) noexcept override {
    if (space == Space::Pageable || (space == Space::Pinned && forget_mapping(memory))) {
      if (space == Space::Pinned) unpin(memory, device);
      if (!is_unloading()) unmap_pages(memory, bytes);
    } else {
      clean_up_on(device, [&] { return space == Space::Pinned ? cudaFreeHost(memory) : cudaFree(memory); });
    }
  }

  Pinning pin(void* memory, std::size_t bytes, int device) override {
    if (!can_register_ || is_unloading()) return Pinning::Refused;
    const OnDevice scope(device);
    const cudaError_t status = check(
        "cudaHostRegister",
        [&] { return cudaHostRegister(memory, bytes, cudaHostRegisterPortable | cudaHostRegisterMapped); },
        {cudaErrorHostMemoryAlreadyRegistered, cudaErrorMemoryAllocation, cudaErrorInvalidValue,
         cudaErrorOperatingSystem, cudaErrorNotSupported});
    watch_for_exit_after_context(device);
    if (status == cudaErrorNotSupported) can_register_ = false;  // The device's attributes can be wrong.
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

  bool is_mapped(const void* memory, std::size_t bytes) override {
    if (locate(memory).type != MemoryType::Pinned) return false;
    std::array attributes = {CU_POINTER_ATTRIBUTE_DEVICE_POINTER, CU_POINTER_ATTRIBUTE_RANGE_START_ADDR,
                             CU_POINTER_ATTRIBUTE_RANGE_SIZE};
    CUdeviceptr on_device = 0;
    CUdeviceptr start = 0;
    std::size_t size = 0;
    std::array<void*, attributes.size()> values = {&on_device, &start, &size};
    const CUdeviceptr first = address_of(memory);
    return driver().pointer_attributes(attributes.size(), attributes.data(), values.data(), first) ==
               CUDA_SUCCESS &&
           on_device == first && start <= first && first - start + bytes <= size;
  }

  bool has_concurrent_managed_access(int device) override {
    return concurrent_managed_access_[static_cast<std::size_t>(device)];
  }

  std::optional<std::string_view> enable_system_memory(int device) override {
    if (!attribute(cudaDevAttrPageableMemoryAccess, device)) return "it cannot reach pageable memory";
    if (!attribute(cudaDevAttrPageableMemoryAccessUsesHostPageTables, device))
      return "it reaches pageable memory only through page faults (HMM)";
    return std::nullopt;
  }

  void advise(const void* memory, std::size_t bytes, Advice advice, int device) override {
    const auto apply = [&](cudaMemoryAdvise what, std::optional<int> where) {
      if (has_concurrent_managed_access(where.value_or(device))) {
        check("cudaMemAdvise", [&] { return cuda::advise(memory, bytes, what, where); });
      }
    };
    const bool for_host = advice == Advice::PreferHost || advice == Advice::AccessedByHost;
    const std::optional<int> where = for_host ? std::nullopt : std::optional(device);
    if (advice == Advice::PreferHost || advice == Advice::PreferDevice)
      return apply(cudaMemAdviseSetPreferredLocation, where);
    if (advice == Advice::ReadMostly) return apply(cudaMemAdviseSetReadMostly, where);
    if (advice != Advice::None) return apply(cudaMemAdviseSetAccessedBy, where);
    apply(cudaMemAdviseUnsetPreferredLocation, {});
    apply(cudaMemAdviseUnsetReadMostly, {});
    apply(cudaMemAdviseUnsetAccessedBy, {});
    for (int each = 0; each < traits_.device_count; ++each) apply(cudaMemAdviseUnsetAccessedBy, each);
  }
  void prefetch(const void* memory, std::size_t bytes, Side to, int device, NativeStream stream) override {
    if (!has_concurrent_managed_access(device)) return;
    check("cudaMemPrefetchAsync", [&] { return cuda::prefetch(memory, bytes, to, device, stream); });
  }

 private:
  /// Pinning huge pages that are already backed takes about half the time of cudaHostAlloc. With the host's
  /// page tables, cudaHostRegister only populates the pages, which may then move, so this returns null.
  void* map_and_pin(std::size_t bytes, int device) {
    if (!can_register_ || traits_.uses_host_page_tables) return nullptr;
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

  /// Returns false for pinned memory that came from `cudaHostAlloc`.
  bool forget_mapping(void* memory) noexcept {
    const std::scoped_lock lock(mutex_);
    return mappings_.erase(memory) != 0;
  }

  BackendTraits traits_;
  int threads_;
  std::vector<bool> concurrent_managed_access_;
  std::atomic<bool> can_register_ = true;
  Mutex<LockRank::Leaf> mutex_;
  std::set<void*> mappings_;  // `map_and_pin` has allocated these.
};

}  // namespace

std::unique_ptr<MemoryApi> make_memory(const BackendTraits& traits, int threads) {
  return std::make_unique<CudaMemory>(traits, threads);
}

}  // namespace twinmem::detail::cuda

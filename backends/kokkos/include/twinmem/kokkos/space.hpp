// Defines the class template behind twinmem's memory spaces, and lets a Kokkos instance serve as a `Stream`.
#pragma once

#include <Kokkos_Core.hpp>

#include <cstddef>
#include <type_traits>

#include <twinmem/kokkos/library_calls.hpp>
#include <twinmem/memory_manager.hpp>

namespace twinmem::kokkos::detail {

/// Matches the type of an execution space instance.
template <class T>
concept Instance = Kokkos::is_execution_space<T>::value;

#ifdef KOKKOS_ENABLE_CUDA
template <Memory M>
using BuiltInSpaceFor =
    std::conditional_t<M == Memory::Pinned, Kokkos::CudaHostPinnedSpace,
                       std::conditional_t<M == Memory::Unified, Kokkos::CudaUVMSpace, Kokkos::CudaSpace>>;

inline CudaDevice default_device() {
  static const int device = Kokkos::Cuda().cuda_device();
  return device;
}
inline CudaDevice device_of(const Kokkos::Cuda& instance) { return instance.cuda_device(); }
inline CUstream_st* stream_of(const Kokkos::Cuda& instance) {
  return instance.cuda_stream() != nullptr ? instance.cuda_stream() : cudaStreamLegacy;
}
#else
static_assert(std::is_same_v<Kokkos::DefaultExecutionSpace, Kokkos::DefaultHostExecutionSpace>,
              "twinmem works with a CUDA or a host-only Kokkos");

template <Memory>
using BuiltInSpaceFor = Kokkos::HostSpace;

inline CudaDevice default_device() { return std::nullopt; }
#endif

/// Returns the default device for a host instance, and for any argument that is not an instance.
template <class Other>
CudaDevice device_of(const Other& /*other*/) {
  return default_device();
}
/// Returns "no stream" for a host instance.
template <class Other>
CUstream_st* stream_of(const Other& /*other*/) {
  return nullptr;
}

template <class InstanceOrOther>
KernelDevices devices_of(const InstanceOrOther& instance) {
  return {default_device(), device_of(instance)};
}

inline void notify_tools_of_allocation(const char* space, const char* label, const void* ptr,
                                       std::size_t bytes) {
  if (!Kokkos::Profiling::profileLibraryLoaded()) return;
  Kokkos::Profiling::allocateData(Kokkos::Tools::make_space_handle(space), label, ptr, bytes);
}
inline void notify_tools_of_deallocation(const char* space, const char* label, const void* ptr,
                                         std::size_t bytes) {
  if (!Kokkos::Profiling::profileLibraryLoaded()) return;
  Kokkos::Profiling::deallocateData(Kokkos::Tools::make_space_handle(space), label, ptr, bytes);
}

/// Implements Kokkos's memory space interface with twinmem's pools.
template <Memory M>
class Space {
 public:
  using memory_space = Space;
  using execution_space = typename BuiltInSpaceFor<M>::execution_space;
  using device_type = Kokkos::Device<execution_space, memory_space>;
  using size_type = typename BuiltInSpaceFor<M>::size_type;

  static constexpr const char* name() {
    if (M == Memory::Device) return "TwinmemDevice";
    if (M == Memory::Pinned) return "TwinmemPinned";
    return M == Memory::Unified ? "TwinmemUnified" : "TwinmemMirrored";
  }

  void* allocate(std::size_t bytes) const { return allocate(unlabelled, bytes); }
  void* allocate(const char* label, std::size_t bytes, std::size_t logical_bytes = 0) const {
    return allocate_for(*this, label, bytes, logical_bytes);
  }
  template <Instance Exec>
  void* allocate(const Exec& instance, std::size_t bytes) const {
    return allocate(instance, unlabelled, bytes);
  }
  template <Instance Exec>
  void* allocate(const Exec& instance, const char* label, std::size_t bytes,
                 std::size_t logical_bytes = 0) const {
    return allocate_for(instance, label, bytes, logical_bytes);
  }

  void deallocate(void* ptr, std::size_t bytes) const { deallocate(unlabelled, ptr, bytes); }
  /// Releases `ptr` with no stream, because Kokkos does not say which instance last used the memory.
  void deallocate(const char* label, void* ptr, std::size_t bytes, std::size_t logical_bytes = 0) const {
    if (ptr == nullptr) return;
    notify_tools_of_deallocation(name(), label, ptr, logical_bytes != 0 ? logical_bytes : bytes);
    MemoryManager::instance().release(ptr);
  }

 private:
  // Kokkos Tools expects this spelling.
  static constexpr const char* unlabelled = "[unlabeled]";

  template <class InstanceOrOther>
  static void* allocate_for(const InstanceOrOther& instance, const char* label, std::size_t bytes,
                            std::size_t logical_bytes) {
    void* const ptr = detail::allocate(M, bytes, label, devices_of(instance));
    notify_tools_of_allocation(name(), label, ptr, logical_bytes != 0 ? logical_bytes : bytes);
    return ptr;
  }
};

template <class S>
struct SpaceTraits : std::false_type {
  using type = S;
};
template <Memory M>
struct SpaceTraits<Space<M>> : std::true_type {
  using type = BuiltInSpaceFor<M>;
};

/// Matches twinmem's memory spaces.
template <class S>
concept Pooled = SpaceTraits<S>::value;

/// Names the built-in space that `S` behaves as, or `S` itself if it is not one of twinmem's.
template <class S>
using BuiltInSpace = typename SpaceTraits<S>::type;

}  // namespace twinmem::kokkos::detail

/// Lets an execution space instance be passed wherever a `Stream` is taken. A host instance means "no
/// stream".
template <twinmem::kokkos::detail::Instance Exec>
struct twinmem::detail::StreamSource<Exec> {
  static CUstream_st* native(const Exec& instance) { return kokkos::detail::stream_of(instance); }
};

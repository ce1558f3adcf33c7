#pragma once

#include <Kokkos_Core.hpp>

#include <cstddef>
#include <type_traits>

#include <twinmem/kokkos/bridge.hpp>
#include <twinmem/memory_manager.hpp>

namespace twinmem::kokkos::detail {

template <class T>
concept Instance = Kokkos::is_execution_space<T>::value;

#ifdef KOKKOS_ENABLE_CUDA
template <Memory M>
using BuiltIn =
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
using BuiltIn = Kokkos::HostSpace;

inline CudaDevice default_device() { return std::nullopt; }
#endif

// For host instances, and for whatever else is passed when there is no instance.
template <class Other>
CudaDevice device_of(const Other& /*other*/) {
  return default_device();
}
template <class Other>
CUstream_st* stream_of(const Other& /*other*/) {
  return nullptr;
}

template <class Where>
Devices devices_of(const Where& where) {
  return {default_device(), device_of(where)};
}

inline void tell_tools(const char* space, const char* label, const void* ptr, std::size_t bytes) {
  if (!Kokkos::Profiling::profileLibraryLoaded()) return;
  Kokkos::Profiling::allocateData(Kokkos::Tools::make_space_handle(space), label, ptr, bytes);
}
inline void tell_tools_of_end(const char* space, const char* label, const void* ptr, std::size_t bytes) {
  if (!Kokkos::Profiling::profileLibraryLoaded()) return;
  Kokkos::Profiling::deallocateData(Kokkos::Tools::make_space_handle(space), label, ptr, bytes);
}

template <Memory M>
class Space {
 public:
  using memory_space = Space;
  using execution_space = typename BuiltIn<M>::execution_space;
  using device_type = Kokkos::Device<execution_space, memory_space>;
  using size_type = typename BuiltIn<M>::size_type;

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
  /// It is told no instance, so the memory is reused only after a device-wide wait.
  void deallocate(const char* label, void* ptr, std::size_t bytes, std::size_t logical_bytes = 0) const {
    if (ptr == nullptr) return;
    tell_tools_of_end(name(), label, ptr, logical_bytes != 0 ? logical_bytes : bytes);
    MemoryManager::instance().release(ptr);
  }

 private:
  static constexpr const char* unlabelled = "[unlabeled]";  // as tools know it

  template <class Where>
  static void* allocate_for(const Where& where, const char* label, std::size_t bytes,
                            std::size_t logical_bytes) {
    void* const ptr = detail::allocate(M, bytes, label, devices_of(where));
    tell_tools(name(), label, ptr, logical_bytes != 0 ? logical_bytes : bytes);
    return ptr;
  }
};

template <class S>
struct StandsFor : std::false_type {
  using type = S;
};
template <Memory M>
struct StandsFor<Space<M>> : std::true_type {
  using type = BuiltIn<M>;
};

template <class S>
concept Pooled = StandsFor<S>::value;

/// The built-in space that `S` is or behaves as.
template <class S>
using Plain = typename StandsFor<S>::type;

}  // namespace twinmem::kokkos::detail

/// An instance serves wherever a `Stream` is taken. A host one is "no stream".
template <twinmem::kokkos::detail::Instance Exec>
struct twinmem::detail::StreamSource<Exec> {
  static CUstream_st* native(const Exec& instance) { return kokkos::detail::stream_of(instance); }
};

// Allocates the two Views of a `DualView`, and copies between them.
#pragma once

#include <Kokkos_Core.hpp>

#include <algorithm>
#include <cstddef>
#include <cstring>
#include <memory>
#include <string>
#include <tuple>
#include <type_traits>
#include <utility>

#include <twinmem/kokkos/internals.hpp>
#include <twinmem/kokkos/views.hpp>
#include <twinmem/twinmem.hpp>

namespace twinmem::kokkos::detail {

inline constexpr bool host_only = std::is_same_v<KernelSpace, Kokkos::HostSpace>;

/// In a host-only Kokkos, both sides of a `DualView` have the same space, so a call such as
/// `modify<Device>()` cannot choose between two arrays. Each such call instantiates this variable. Its
/// initialiser runs before `main`, and makes every `DualView` of the program a single array.
template <class Device>
inline const bool chooses_side_by_space = note_side_chosen_by_space();

/// Returns true if a `DualView` of `T` must be one array even on the `sim` backend. A host-only Kokkos runs
/// constructors and destructors in its kernels, so elements that own resources cannot have a second copy.
template <class T>
bool needs_one_array() {
  return host_only && (OwnsResources<T> || side_is_chosen_by_space());
}

/// Owns the block under both Views. Only the host's elements are objects, and the device has copies of their
/// bytes.
template <class T>
class DualBlock {
 public:
  DualBlock(std::string label, std::size_t count, const KernelDevices& devices)
      : label_(std::move(label)),
        count_(count),
        bytes_(twinmem::detail::bytes_of<T>(count)),
        // If adding the header wraps the size, `max` keeps it too large to allocate.
        block_(static_cast<std::byte*>(
            allocate(needs_one_array<T>() ? Memory::OneArrayDualView : Memory::DualView,
                     std::max(bytes_, bytes_ + header_bytes), label_, devices))) {
    notify_tools_of_allocation(Space<Memory::Mirrored>::name(), label_.c_str(), block_, bytes_);
  }
  DualBlock(const DualBlock&) = delete;
  DualBlock& operator=(const DualBlock&) = delete;
  ~DualBlock() {
    if (constructed_) std::destroy_n(host(), count_);
    notify_tools_of_deallocation(Space<Memory::Mirrored>::name(), label_.c_str(), block_, bytes_);
    MemoryManager::instance().release(block_);
  }

  T* host() const { return reinterpret_cast<T*>(block_ + header_bytes); }
  T* device() const { return reinterpret_cast<T*>(mirror() + header_bytes); }

  void write_headers() {
    write_header(block_ + header_bytes, label_);
    write_header(mirror() + header_bytes, label_);
  }

  template <Instance Exec>
  void initialise(const Exec& instance) {
    if (count_ == 0) return;
    if constexpr (std::is_trivial_v<T>) {
      std::memset(static_cast<void*>(host()), 0, bytes_);
      // `twinmem::fill` would count as a write on the device, and a later `on_host` would then copy its zeros
      // over the host's values.
      const Kokkos::View<char*, KernelSpace> device_bytes(reinterpret_cast<char*>(device()), bytes_);
      if (device() != host()) Kokkos::deep_copy(instance, device_bytes, char{0});
    } else {
      std::uninitialized_value_construct_n(host(), count_);
      constructed_ = true;
      MemoryManager::instance().to_device(host(), bytes_, Stream(), CallSite());
    }
  }

 private:
  std::byte* mirror() const { return static_cast<std::byte*>(MemoryManager::instance().device_ptr(block_)); }

  std::string label_;
  std::size_t count_;
  std::size_t bytes_;
  std::byte* block_;
  bool constructed_ = false;
};

/// Does the work of `tell_check_mode` while check mode is on, or twinmem has not started.
template <View Host>
[[gnu::cold, gnu::noinline]] void tell_if_checked(DualViewEvent event, const Host& host, CallSite site) {
  if (!is_checked(event, host.data()) || !host.span_is_contiguous()) return;
  if (event != DualViewEvent::Marked) Kokkos::fence();
  tell_check_mode(event, host.data(), host.span() * sizeof(typename Host::value_type), site);
}

/// Tells check mode, if it is on, of an event on a `DualView` whose host side is `host`. Programs make many
/// syncs that have nothing to do, so this function calls nothing while check mode is off.
template <View Host>
void tell_check_mode(DualViewEvent event, const Host& host, CallSite site = {}) {
  if (!check_mode_is_off.load(std::memory_order_relaxed)) tell_if_checked(event, host, site);
}

template <View Device, View Host>
struct DualSides {
  Device device;
  Host host;
};

/// Allocates both Views. In Kokkos's default spaces they are the sides of one block of the default kind. In
/// any other spaces, Kokkos allocates them.
template <View Device, View Host, class... P>
DualSides<Device, Host> make_sides(const Properties<P...>& properties, const std::string& label,
                                   const Extents& extents) {
  using Layout = typename Device::array_layout;
  using T = typename Device::non_const_value_type;
  constexpr bool initialise = Properties<P...>::initialize;
  const auto layout = std::make_from_tuple<Layout>(extents);

  if constexpr (std::is_same_v<typename Device::memory_space, KernelSpace> &&
                std::is_same_v<typename Host::memory_space, Kokkos::HostSpace>) {
    const auto shape_at = [&](T* data) {
      return unmanaged<typename Device::non_const_data_type, Layout>(data, layout);
    };
    const auto instance = instance_in<typename Device::execution_space>(properties);
    const auto block = std::make_shared<DualBlock<T>>(label, shape_at(nullptr).span(), devices_of(instance));
    block->write_headers();
    if constexpr (initialise) {
      block->initialise(instance);
      if (!Properties<P...>::has_execution_space) instance.fence();
    }
    const auto shape = shape_at(block->host());
    tell_check_mode(DualViewEvent::Initialised, shape);
    return {view_at<KernelSpace>(block->device(), shape, block, label),
            view_at<Kokkos::HostSpace>(block->host(), shape, block, host_only ? label : label + "_mirror")};
  } else {
    const auto make = [&]<class Side>(std::type_identity<Side>, const auto&... more) {
      return Side(Kokkos::view_alloc(label, more...), layout);
    };
#if KOKKOS_VERSION >= 40401
    if constexpr (InitialisesOnHost<Properties<P...>>) {
      const Host host = make(std::type_identity<Host>(), Kokkos::SequentialHostInit);
      return {Kokkos::create_mirror_view_and_copy(typename Device::memory_space(), host), host};
    } else
#endif
    {
      const auto instance = instance_in<typename Device::execution_space>(properties);
      if constexpr (initialise) {
        const Device device = make(std::type_identity<Device>(), instance);
        instance.fence();
        return {device, Kokkos::create_mirror_view(device)};
      } else {
        const Device device = make(std::type_identity<Device>(), Kokkos::WithoutInitializing);
        return {device, Kokkos::create_mirror_view(Kokkos::WithoutInitializing, typename Host::memory_space(),
                                                   device)};
      }
    }
  }
}

/// Returns true if `device` is the mirror of `host`.
template <View Device, View Host>
bool are_sides_of_one_block(const Device& device, const Host& host) {
  return host.data() != nullptr && twinmem::detail::side_ptr(host.data(), Side::Host) == host.data() &&
         twinmem::detail::side_ptr(host.data(), Side::Device) == device.data();
}

/// Copies the other View to the one on side `to`, after the work of `instance`. The copy is complete when the
/// function returns, because programs rely on that with Kokkos's pageable host Views.
template <View Device, View Host, Instance Exec>
void copy_to_side(Side to, const Device& device, const Host& host, const Exec& instance, CallSite site) {
  if (are_sides_of_one_block(device, host)) {
    if (stream_of(instance) == nullptr) instance.fence();
    sync(to, host, instance, site);
  } else if (to == Side::Device) {
    Kokkos::deep_copy(instance, device, host);
  } else {
    Kokkos::deep_copy(instance, host, device);
  }
  instance.fence();
}

}  // namespace twinmem::kokkos::detail

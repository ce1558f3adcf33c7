// Defines `DualView`, which has the interface of `Kokkos::DualView` and keeps its data in one twinmem block.
#pragma once

#include <Kokkos_Core.hpp>
#include <Kokkos_DualView.hpp>

#include <concepts>
#include <cstddef>
#include <cstdint>
#include <optional>
#include <string>
#include <type_traits>
#include <utility>

#include <twinmem/kokkos/dual_view_storage.hpp>

namespace twinmem::kokkos {
namespace detail {

template <class N>
concept Extent = std::convertible_to<N, std::size_t>;

/// Says which side of a `DualView` was last marked as modified.
enum class Mark : std::uint8_t {
  None,
  Host,
  Device,
  Resized,  ///< `resize` has marked the device, and the host has the same values.
};

}  // namespace detail

// NOLINTBEGIN(readability-identifier-naming,*-non-private-member-variables-in-classes): Kokkos chose them.

/// Replaces `Kokkos::DualView`, with the same template parameters and members. The two sides are one pooled
/// block of the default kind, and the Views are of Kokkos's own spaces. A sync is complete when it returns.
///
/// In a host-only Kokkos, the calls that take a `Device` template argument cannot tell the sides apart. In a
/// program that has such a call, each `DualView` is one array, as Kokkos's is. Those calls throw `Error` for
/// a `DualView` that was made from two different Views.
template <class DataType, class... Properties>
class DualView : public Kokkos::DualView<DataType, Properties...>::traits {
  using Original = Kokkos::DualView<DataType, Properties...>;
  template <class, class...>
  friend class DualView;

 public:
  ///@{
  /// Each of these is the type that has the same name in `Kokkos::DualView`.
  using traits = typename Original::traits;
  using host_mirror_space = typename Original::host_mirror_space;
  using t_dev = typename Original::t_dev;
  using t_host = typename Original::t_host;
  using t_dev_const = typename Original::t_dev_const;
  using t_host_const = typename Original::t_host_const;
  using t_dev_const_randomread = typename Original::t_dev_const_randomread;
  using t_host_const_randomread = typename Original::t_host_const_randomread;
  using t_dev_um = typename Original::t_dev_um;
  using t_host_um = typename Original::t_host_um;
  using t_dev_const_um = typename Original::t_dev_const_um;
  using t_host_const_um = typename Original::t_host_const_um;
  using t_dev_const_randomread_um = typename Original::t_dev_const_randomread_um;
  using t_host_const_randomread_um = typename Original::t_host_const_randomread_um;
  ///@}

  /// This is true if both sides have the same device type. Kokkos's own code reads it.
  static constexpr bool impl_dualview_is_single_device =
      std::is_same_v<typename t_dev::device_type, typename t_host::device_type>;

  t_dev d_view;   ///< `d_view` is the device side.
  t_host h_view;  ///< `h_view` is the host side.

  /// Makes a `DualView` with no allocation.
  DualView() = default;

  /// Allocates both sides with the given `label` and `extents`, and initialises their elements. Throws
  /// `OutOfMemory` if there is no room.
  template <detail::Extent... N>
  DualView(const std::string& label, N... extents) : DualView(Kokkos::view_alloc(label), extents...) {}

  /// Allocates both sides with the given `extents`. `properties` comes from `Kokkos::view_alloc`, and may
  /// hold a label, an instance and `WithoutInitializing`. Throws `OutOfMemory` if there is no room.
  template <class... P, detail::Extent... N>
  DualView(const detail::Properties<P...>& properties, N... extents) {
    assign_views(detail::make_sides<t_dev, t_host>(properties, detail::label_in(properties),
                                                   detail::extents_from(extents...)));
  }

  /// Makes a `DualView` that shares the data and the marks of `other`.
  template <class D, class... P>
  DualView(const DualView<D, P...>& other) : d_view(other.d_view), h_view(other.h_view), mark_(other.mark_) {}

  /// Makes a subview that shares the data and the marks of `whole`. `first` and `rest` are the slices, as
  /// `Kokkos::subview` takes them.
  template <class D, class... P, class First, class... Rest>
  DualView(const DualView<D, P...>& whole, const First& first, Rest... rest)
      : d_view(Kokkos::subview(whole.d_view, first, rest...)),
        h_view(Kokkos::subview(whole.h_view, first, rest...)),
        mark_(whole.mark_) {}

  /// Makes a `DualView` of the existing Views `device` and `host`. Throws `Error` if their extents or strides
  /// differ. From Kokkos 4.7 on, it aborts where Kokkos does, which is for two unrelated host Views.
  DualView(const t_dev& device, const t_host& host) : d_view(device), h_view(host), mark_(new_mark()) {
    if constexpr (static_cast<std::size_t>(t_dev::rank) != 0) {
      for (std::size_t axis = 0; axis < static_cast<std::size_t>(t_dev::rank); ++axis) {
        if (device.extent(axis) != host.extent(axis) || device.stride(axis) != host.stride(axis))
          throw Error(
              "twinmem: DualView constructed with incompatible views: their extents or strides differ");
      }
    }
    if (detail::aborts_on_two_host_views &&
        Kokkos::SpaceAccessibility<Kokkos::HostSpace, typename t_dev::memory_space>::accessible &&
        device.data() != host.data() && !detail::are_sides_of_one_block(device, host)) {
      Kokkos::abort("DualView storing one View constructed from two different Views");
    }
  }

  /// Returns the host View, without syncing it.
  KOKKOS_FUNCTION const t_host& view_host() const { return h_view; }
  /// Returns the device View, without syncing it.
  KOKKOS_FUNCTION const t_dev& view_device() const { return d_view; }

  /// Returns the View of the side that `Device` names, without syncing it.
  template <class Device>
  KOKKOS_FUNCTION auto view() const {
    if constexpr (detail::host_only) static_cast<void>(side_of_space<Device>("view"));
    if constexpr (detail::Instance<Device> ? std::is_same_v<Device, typename t_dev::execution_space>
                  : std::is_same_v<Device, typename t_host::device_type>
                      ? impl_dualview_is_single_device
                      : std::is_same_v<typename Device::memory_space, typename t_dev::memory_space>) {
      return d_view;
    } else {
      return h_view;
    }
  }

  /// Returns 1 if `Device` names the device side, 0 if it names the host side, and -1 if it names both.
  template <class Device>
  static int get_device_side() {
    return Original::template get_device_side<Device>();
  }

  ///@{
  /// Marks the named side as modified. If the other side is marked too, the call aborts where Kokkos does,
  /// which is in a debug build and from Kokkos 4.7 on. Otherwise the later mark wins.
  void modify_host() { modify(Side::Host); }
  void modify_device() { modify(Side::Device); }
  template <class Device>
  void modify() {
    if (detail::marks_when_empty && !impl_dualview_is_single_device) ensure_mark();
    if (const auto side = side_of_space<Device>("modify")) modify(*side);
  }
  ///@}

  ///@{
  /// Returns true if the named side is stale, because the other side is marked as modified.
  bool need_sync_host() const { return is_stale(Side::Host); }
  bool need_sync_device() const { return is_stale(Side::Device); }
  template <class Device>
  bool need_sync() const {
    const auto side = side_of_space<Device>("need_sync");
    return side && is_stale(*side);
  }
  ///@}

  /// Clears the marks of both sides, without copying.
  void clear_sync_state() {
    clear_mark();
    detail::tell_check_mode(Event::MarksCleared, h_view);
  }

  ///@{
  /// Copies to the named side if the other side is marked as modified, and blocks until the copy is complete.
  /// The copy follows the work of `instance`, or all of Kokkos's work if no instance is given. Throws `Error`
  /// if a copy is needed and the elements are const.
  void sync_host(CallSite site = CallSite::here()) { sync(Side::Host, site); }
  void sync_device(CallSite site = CallSite::here()) { sync(Side::Device, site); }
  template <class Device>
  void sync(CallSite site = CallSite::here()) {
    if (const auto side = side_of_space<Device>("sync")) sync(*side, site);
    if constexpr (is_managed) Kokkos::fence();
  }

  template <detail::Instance Exec>
  void sync_host(const Exec& instance, CallSite site = CallSite::here()) {
    sync(Side::Host, site, instance);
  }
  template <detail::Instance Exec>
  void sync_device(const Exec& instance, CallSite site = CallSite::here()) {
    sync(Side::Device, site, instance);
  }
  template <class Device, detail::Instance Exec>
  void sync(const Exec& instance, CallSite site = CallSite::here()) {
    if (const auto side = side_of_space<Device>("sync")) sync(*side, site, instance);
    if constexpr (is_managed) Kokkos::fence();
  }
  ///@}

  /// Gives both sides the new `extents`, discards their contents and clears the marks. The elements are
  /// initialised, unless the first argument is `WithoutInitializing` or a `Kokkos::view_alloc` that holds it.
  /// Throws `OutOfMemory` if there is no room, and the `DualView` is then empty.
  template <detail::Extent... N>
  void realloc(N... extents) {
    realloc(Kokkos::view_alloc(), extents...);
  }
  template <class Property, detail::Extent... N>
    requires(!detail::Extent<Property>)
  void realloc(const Property& property, N... extents) {
    realloc(Kokkos::view_alloc(property), extents...);
  }
  template <class... P, detail::Extent... N>
  void realloc(const detail::Properties<P...>& properties, N... extents) {
    const detail::Extents wanted = detail::extents_from(extents...);
    if (!detail::realloc_keeps_allocation || !has_extents(wanted)) {
      const std::string label = d_view.label();
      // The old block is released first, so that the old and the new block need not fit at once.
      assign_views({});
      assign_views(detail::make_sides<t_dev, t_host>(properties, label, wanted));
    } else if constexpr (detail::Properties<P...>::initialize) {
      if constexpr (holds_objects) {
        Kokkos::deep_copy(h_view, typename t_host::value_type{});
        copy(Side::Device, {});
      } else {
        Kokkos::deep_copy(detail::instance_in<typename t_dev::execution_space>(properties), d_view,
                          typename t_dev::value_type{});
        if (d_view.data() != h_view.data()) Kokkos::deep_copy(h_view, typename t_host::value_type{});
      }
    }
    clear_mark();
    detail::tell_check_mode(Event::Initialised, h_view);
  }

  /// Gives both sides the new `extents`, keeps the contents of one side, and marks that side as modified.
  /// That side is the host if the host was marked, and otherwise the device. An optional first argument is a
  /// property or a `Kokkos::view_alloc`, and an instance in it selects the side. The call waits for all of
  /// Kokkos's work before it copies. Throws `OutOfMemory` if there is no room.
  template <detail::Extent... N>
  void resize(N... extents) {
    resize(Kokkos::view_alloc(), extents...);
  }
  template <class Property, detail::Extent... N>
    requires(!detail::Extent<Property>)
  void resize(const Property& property, N... extents) {
    resize(Kokkos::view_alloc(property), extents...);
  }
  template <class... P, detail::Extent... N>
  void resize(const detail::Properties<P...>& properties, N... extents) {
    using Given = detail::Properties<P...>;
    Side marked = is_stale(Side::Device) ? Side::Host : Side::Device;
    if constexpr (Given::has_execution_space) {
      using Reach = Kokkos::SpaceAccessibility<typename Given::execution_space, typename t_dev::memory_space>;
      marked = Reach::accessible ? Side::Device : Side::Host;
      sync(marked, {});
    }
    const detail::Extents wanted = detail::extents_from(extents...);
    if (has_extents(wanted)) return;

    // Only the host's elements are objects, so only an assignment on the host counts their references.
    const Side source =
        detail::InitialisesOnHost<Given> || (holds_objects && Given::initialize) ? Side::Host : marked;
    const bool host_had_values = mark() != Mark::Device;
    const bool was_empty = h_view.size() == 0;
    sync(source, {});
    const auto fresh = detail::make_sides<t_dev, t_host>(properties, d_view.label(), wanted);
    source == Side::Device ? detail::copy_overlap(fresh.device, d_view)
                           : detail::copy_overlap(fresh.host, h_view);
    assign_views(fresh);
    if (is_one_array()) return;
    if (detail::InitialisesOnHost<Given> || source != marked) copy(Side::Device, {});
    if (detail::InitialisesOnHost<Given>) return;

    // If a later `modify_host` can override the mark, the host keeps its values too, so that none is lost.
    const bool fills_host = !detail::aborts_on_two_marks && marked == Side::Device && host_had_values;
    if (fills_host && source == Side::Device && !was_empty) copy(Side::Host, {});
    modify(marked);
    if (fills_host) mark_() = Mark::Resized;
  }

  ///@{
  /// Each of these describes the shape or the allocation, as the `Kokkos::View` member of the same name does.
  KOKKOS_FUNCTION constexpr bool is_allocated() const {
    return d_view.is_allocated() && h_view.is_allocated();
  }
  KOKKOS_FUNCTION constexpr std::size_t span() const { return d_view.span(); }
  KOKKOS_FUNCTION bool span_is_contiguous() const { return d_view.span_is_contiguous(); }
  template <class Integer>
  void stride(Integer* strides) const {
    d_view.stride(strides);
  }
  template <std::integral Integer>
  KOKKOS_FUNCTION constexpr std::size_t extent(const Integer& axis) const {
    return d_view.extent(static_cast<unsigned>(axis));
  }
  template <std::integral Integer>
  KOKKOS_FUNCTION constexpr int extent_int(const Integer& axis) const {
    return static_cast<int>(extent(axis));
  }
  ///@}

  /// Implements `deep_copy`, which programs call instead.
  template <class D, class... P, class... Exec>
  void impl_copy_from(const DualView<D, P...>& from, const Exec&... instance) {
    const Side side = from.need_sync_device() ? Side::Host : Side::Device;
    side == Side::Host ? Kokkos::deep_copy(instance..., h_view, from.h_view)
                       : Kokkos::deep_copy(instance..., d_view, from.d_view);
    modify(side);
  }

 private:
  using Event = detail::DualViewEvent;
  using Mark = detail::Mark;
  using SharedMark = Kokkos::View<Mark, Kokkos::LayoutLeft, Kokkos::HostSpace>;

  static constexpr bool holds_objects = detail::OwnsResources<typename traits::value_type>;
  /// This is true if kernels and the host share one array of managed memory. `sync<Device>` then waits even
  /// if no side is marked.
  static constexpr bool is_managed =
      !impl_dualview_is_single_device &&
      std::is_same_v<typename t_dev::memory_space, typename t_host::memory_space>;

  static SharedMark new_mark() { return SharedMark(std::string("DualView::modified_flags")); }
  void ensure_mark() {
    if (mark_.data() == nullptr) mark_ = new_mark();
  }
  void clear_mark() {
    if (mark_.data() != nullptr) mark_() = Mark::None;
  }
  Mark mark() const { return mark_.data() == nullptr ? Mark::None : mark_(); }
  bool is_stale(Side side) const {
    return side == Side::Host ? mark() >= Mark::Device : mark() == Mark::Host;
  }
  /// Returns true if both Views are the same array, in which case there is nothing to mark or to copy.
  bool is_one_array() const { return impl_dualview_is_single_device && d_view.data() == h_view.data(); }

  /// Returns the side that `Device` names, or nothing if it names both and they are one array. Throws
  /// `Error`, with the name `call`, if it names both and they are two arrays.
  template <class Device>
  std::optional<Side> side_of_space(const char* call) const {
    if constexpr (detail::host_only) static_cast<void>(&detail::chooses_side_by_space<Device>);
    const int side = get_device_side<Device>();
    if (side >= 0) return side == 1 ? Side::Device : Side::Host;
    if (d_view.data() == h_view.data()) return std::nullopt;
    throw Error(std::string("twinmem: ") + call + "<Space>() of DualView '" + d_view.label() +
                "': the type names both sides, but they are two arrays; call " + call + "_host or " + call +
                "_device");
  }

  bool has_extents(const detail::Extents& extents) const {
    for (unsigned axis = 0; axis != static_cast<unsigned>(t_host::rank_dynamic); ++axis) {
      if (h_view.extent(axis) != extents[axis]) return false;
    }
    return true;
  }

  void assign_views(const detail::DualSides<t_dev, t_host>& sides) {
    ensure_mark();
    d_view = sides.device;
    h_view = sides.host;
  }

  template <class Callback>
  void notify_tools(Callback callback, Side side) const {
    if (callback == nullptr) return;
    side == Side::Device ? callback(d_view.label().c_str(), detail::header_of(d_view.data()), true)
                         : callback(h_view.label().c_str(), detail::header_of(h_view.data()), false);
  }

  void modify(Side side) {
    if (is_one_array() || (mark_.data() == nullptr && h_view.data() == nullptr)) return;
    // The program may have assigned both Views of a default-constructed `DualView`.
    ensure_mark();
    notify_tools(Kokkos::Tools::Experimental::get_callbacks().modify_dual_view, side);
    if (detail::aborts_on_two_marks && is_stale(side)) {
      Kokkos::abort(("twinmem: Concurrent modification of host and device views in DualView \"" +
                     d_view.label() + "\"; sync it, or call clear_sync_state\n")
                        .c_str());
    }
    mark_() = side == Side::Host ? Mark::Host : Mark::Device;
    detail::tell_check_mode(Event::Marked, h_view);
  }

  template <class... Exec>
  void sync(Side to, CallSite site, const Exec&... instance) {
    if (is_stale(to)) return copy(to, site, instance...);
    detail::tell_check_mode(to == Side::Host ? Event::SyncToHostSkipped : Event::SyncToDeviceSkipped, h_view,
                            site);
  }

  void copy(Side to, CallSite site) {
    Kokkos::fence();
    copy(to, site, typename t_dev::execution_space());
  }

  template <class Exec>
  void copy(Side to, [[maybe_unused]] CallSite site, [[maybe_unused]] const Exec& instance) {
    if constexpr (std::is_const_v<typename traits::value_type>) {
      throw Error("twinmem: sync of DualView '" + d_view.label() + "': its data type is const");
    } else {
      detail::copy_to_side(to, d_view, h_view, instance, site);
      clear_mark();
      notify_tools(Kokkos::Tools::Experimental::get_callbacks().sync_dual_view, to);
    }
  }

  /// Says which side was marked last. Copies and subviews of this `DualView` share the mark.
  SharedMark mark_;
};

// NOLINTEND(readability-identifier-naming,*-non-private-member-variables-in-classes)

namespace detail {

template <class D, class... P>
DualView<D, P...> dual_view_like(const Kokkos::View<D, P...>&);

}  // namespace detail

/// Returns the part `slices` of both sides, as `Kokkos::subview` selects it. The result shares the data and
/// the marks of `whole`.
template <class D, class... P, class... Slices>
auto subview(const DualView<D, P...>& whole, Slices... slices) {
  return decltype(detail::dual_view_like(Kokkos::subview(whole.d_view, slices...)))(whole, slices...);
}

/// Copies the current side of `from` to the same side of `to`, on `instance`, and marks that side of `to` as
/// modified.
template <detail::Instance Exec, class D, class... P, class E, class... Q>
void deep_copy(const Exec& instance, const DualView<D, P...>& to, const DualView<E, Q...>& from) {
  DualView<D, P...>(to).impl_copy_from(from, instance);
}

/// Copies the current side of `from` to the same side of `to`, and marks that side of `to` as modified. The
/// copy is complete when the call returns.
template <class D, class... P, class E, class... Q>
void deep_copy(const DualView<D, P...>& to, const DualView<E, Q...>& from) {
  DualView<D, P...>(to).impl_copy_from(from);
}

/// Calls `dual.resize(arguments...)`.
template <class D, class... P, class... Arguments>
void resize(DualView<D, P...>& dual, const Arguments&... arguments) {
  dual.resize(arguments...);
}

/// Calls `dual.resize(property, extents...)`.
template <class Property, class D, class... P, detail::Extent... N>
void resize(const Property& property, DualView<D, P...>& dual, N... extents) {
  dual.resize(property, extents...);
}

/// Calls `dual.realloc(arguments...)`.
template <class D, class... P, class... Arguments>
void realloc(DualView<D, P...>& dual, const Arguments&... arguments) {
  dual.realloc(arguments...);
}

/// Calls `dual.realloc(property, extents...)`.
template <class Property, class D, class... P, detail::Extent... N>
void realloc(const Property& property, DualView<D, P...>& dual, N... extents) {
  dual.realloc(property, extents...);
}

}  // namespace twinmem::kokkos

// Programs call these functions by their names in Kokkos.
namespace Kokkos {

using twinmem::kokkos::deep_copy;  // NOLINT(misc-unused-using-decls)
using twinmem::kokkos::realloc;    // NOLINT(misc-unused-using-decls)
using twinmem::kokkos::resize;     // NOLINT(misc-unused-using-decls)
using twinmem::kokkos::subview;    // NOLINT(misc-unused-using-decls)

#if KOKKOS_VERSION >= 40000
template <class D, class... P>
struct is_dual_view<twinmem::kokkos::DualView<D, P...>> : std::true_type {};
template <class D, class... P>
struct is_dual_view<const twinmem::kokkos::DualView<D, P...>> : std::true_type {};
#endif

}  // namespace Kokkos

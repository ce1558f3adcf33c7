// All use of Kokkos::Impl, and all that differs between versions of Kokkos.
#pragma once

#include <Kokkos_Core.hpp>

#include <algorithm>
#include <array>
#include <cstddef>
#include <limits>
#include <string>
#include <type_traits>
#include <utility>

#include <twinmem/access.hpp>
#include <twinmem/kokkos/space.hpp>

namespace twinmem::kokkos::detail {

using AnyRecord = Kokkos::Impl::SharedAllocationRecord<void, void>;
using Header = Kokkos::Impl::SharedAllocationHeader;

/// Kokkos puts a header before a View's data, but reads it only to name the View in a failed bounds check.
/// Copying one to the device would cost twenty times the rest of a View, so otherwise it is left out, and its
/// address is only a name.
#ifdef KOKKOS_ENABLE_DEBUG_BOUNDS_CHECK
inline constexpr std::size_t header_room = 256;
#else
inline constexpr std::size_t header_room = 0;
#endif

/// Whether `Kokkos::DualView` aborts when both sides are marked. Otherwise the later mark wins.
#if KOKKOS_VERSION >= 40700 || defined(KOKKOS_ENABLE_DEBUG_DUALVIEW_MODIFY_CHECK)
inline constexpr bool aborts_on_two_marks = true;
#else
inline constexpr bool aborts_on_two_marks = false;
#endif
/// Whether `Kokkos::DualView` aborts when it is made from two different host Views.
inline constexpr bool aborts_on_two_host_views = KOKKOS_VERSION >= 40700;
/// Whether `modify<Device>()` marks a default-constructed `Kokkos::DualView`.
inline constexpr bool marks_when_empty = KOKKOS_VERSION >= 30700 && KOKKOS_VERSION < 40700;
/// Whether a `realloc` to the same extents keeps the allocation, which other Views may share.
inline constexpr bool realloc_keeps_allocation = KOKKOS_VERSION >= 30500;

/// The address by which tools know a View.
inline const void* header_of(const void* data) { return static_cast<const Header*>(data) - 1; }

/// Fills the room before a new View's data.
inline void write_header([[maybe_unused]] std::byte* data, [[maybe_unused]] const std::string& label) {
  if constexpr (header_room != 0) {
    Header header = {};
    label.copy(const_cast<char*>(header.label()), sizeof header - sizeof(void*) - 1);  // NOLINT(*-const-cast)
    twinmem::copy(reinterpret_cast<Header*>(data) - 1, &header, 1, {}, {});
  }
}

/// What counts the references to some data.
class LabelledRecord : public AnyRecord {
 public:
  std::string get_label() const override { return label(); }

 protected:
  // clang-format off
  LabelledRecord(void* data, std::size_t bytes, const std::string& label, function_type end)
      : AnyRecord(
#ifdef KOKKOS_ENABLE_DEBUG
            &root(),
#endif
            static_cast<Header*>(data) - 1, sizeof(Header) + bytes, end
#if KOKKOS_VERSION >= 30700
            , label) {}
  const std::string& label() const { return m_label; }
#else
            ), label_(label) {}
  const std::string& label() const { return label_; }

 private:
  std::string label_;
#endif
  // clang-format on

 protected:
  static void destroy(AnyRecord* record) { delete record; }

 private:
  static AnyRecord& root() {
    static AnyRecord record;
    return record;
  }
};

template <class Kept>
class KeepingRecord final : public LabelledRecord {
 public:
  KeepingRecord(void* data, const std::string& label, Kept&& kept)
      : LabelledRecord(data, 0, label, &destroy), kept_(std::move(kept)) {}

 private:
  Kept kept_;
};

/// Whether each element is stored as separate scalars, as `Kokkos::Array` is before Kokkos 4.4.
template <class View>
concept SplitsElements = !std::is_same_v<decltype(std::declval<View>().data()), typename View::value_type*>;

/// A View like `view` in `MemorySpace`, of the data at `data`. It and its copies keep `kept` alive.
template <class MemorySpace, class View, class Kept>
auto view_at(const void* data, const View& view, Kept kept, const std::string& label) {
  static_assert(
      !SplitsElements<View>,
      "twinmem cannot make another View of elements that Kokkos stores as separate scalars, as it does "
      "Kokkos::Array before 4.4; give the View a dimension for the components instead");
  using Result = Kokkos::View<typename View::data_type, typename View::array_layout, MemorySpace>;
  if (view.data() == nullptr) return Result();
  void* const first = const_cast<void*>(data);  // NOLINT(*-const-cast): the result is as const as `view`
  const auto record = [&]() -> AnyRecord* { return new KeepingRecord<Kept>(first, label, std::move(kept)); };
  if constexpr (requires(Result result) { result.assign_data(nullptr); }) {
    Result result(
        Kokkos::View<typename View::data_type, typename View::array_layout, Kokkos::AnonymousSpace>{view});
    result.assign_data(static_cast<typename View::value_type*>(first));
    // NOLINTNEXTLINE(*-const-cast)
    const_cast<Kokkos::Impl::SharedAllocationTracker&>(result.impl_track())
        .assign_allocated_record_to_uninitialized(record());
    return result;
  } else {
    return Result(typename Result::data_handle_type(record()), view.mapping());
  }
}

/// Elements from the first to the last. Kokkos 3's `span` can reach beyond that, and beyond the allocation.
/// Throws `Error` if the strides do not locate the View's elements.
template <class View>
std::size_t span_of(const View& view) {
  if (view.data() == nullptr || view.size() == 0) return 0;
  std::size_t span = 1;
  if constexpr (static_cast<std::size_t>(View::rank) != 0) {
    for (std::size_t i = 0; i < static_cast<std::size_t>(View::rank); ++i)
      span += (view.extent(i) - 1) * view.stride(i);
  }
  if (span < view.size() && !std::is_same_v<typename View::array_layout, Kokkos::LayoutStride>) {
    throw Error("twinmem: View '" + view.label() +
                "' has a layout with no strides, such as LayoutTiled; use LayoutLeft, LayoutRight or "
                "LayoutStride");
  }
  if constexpr (SplitsElements<View>) {
    if (view.span() * sizeof(*view.data()) != view.size() * sizeof(typename View::value_type)) {
      throw Error("twinmem: View '" + view.label() +
                  "' stores each element as separate scalars, and its strides do not locate them; give it a "
                  "dimension for the components instead");
    }
  }
  return span;
}

/// The result of `Kokkos::view_alloc`.
template <class... P>
using Properties = Kokkos::Impl::ViewCtorProp<P...>;

template <class P>
concept InitialisesOnHost = P::sequential_host_init;

template <class... P>
std::string label_in(const Properties<P...>& properties) {
  if constexpr (Properties<P...>::has_label) {
    return static_cast<const Properties<void, std::string>&>(properties).value;
  } else {
    return {};
  }
}

/// The instance that `properties` names, or else the default `Exec`.
template <class Exec, class... P>
auto instance_in(const Properties<P...>& properties) {
  if constexpr (Properties<P...>::has_execution_space) {
    return static_cast<const Properties<void, typename Properties<P...>::execution_space>&>(properties).value;
  } else {
    return Exec();
  }
}

/// As many as a View can have. Those that were left out hold Kokkos's mark for that.
using Extents = std::array<std::size_t, 8>;

template <class... N>
Extents extents_from(N... given) {
  Extents extents;
  extents.fill(KOKKOS_IMPL_CTOR_DEFAULT_ARG);
  [[maybe_unused]] std::size_t axis = 0;
  ((extents[axis++] = static_cast<std::size_t>(given)), ...);
  return extents;
}

/// Assigns the elements that both Views have, once all earlier work is done. Complete on return.
template <class View>
void copy_overlap(const View& to, const View& from) {
  if constexpr (static_cast<std::size_t>(View::rank) != 0) {
    if (from.data() == nullptr || from.size() == 0 || to.size() == 0) return;
    Kokkos::fence();
    const Kokkos::Impl::ViewRemap<View, View> remap(to, from);
    Kokkos::fence();
  }
}

/// An element such as a struct that holds a View. A copy of its bytes is not a second object.
template <class T>
concept OwnsResources = !std::is_trivially_destructible_v<T>;

template <class View>
concept InMirroredSpace = std::is_same_v<typename View::memory_space, Space<Memory::Mirrored>>;

/// `Kokkos::resize` copies on the device alone, which would lose what is newer on the host.
struct MirroredRemap {
  template <class To, class From, class... Exec>
  MirroredRemap(const To& to, const From& from, const Exec&... instance) {
    using BuiltInTo =
        Kokkos::View<typename To::data_type, typename To::array_layout, Plain<typename To::memory_space>>;
    using BuiltInFrom = Kokkos::View<typename From::data_type, typename From::array_layout,
                                     Plain<typename From::memory_space>>;
    if (from.data() == nullptr) return;
    const bool was_on_host = span_of(from) != 0 && is_current(from.data(), span_of(from), Side::Host);
    prefetch(from.data(), span_of(from), Side::Device, {}, {});
    const Kokkos::Impl::ViewRemap<BuiltInTo, BuiltInFrom> remap(to, from, instance...);
    if (!InMirroredSpace<To> || span_of(from) == 0) return;
    was_on_host ? to_host(to.data(), span_of(to), {}, {})
                : mark_modified(to.data(), span_of(to), Side::Device, {});
  }
};

}  // namespace twinmem::kokkos::detail

namespace Kokkos::Impl {

// NOLINTBEGIN(readability-identifier-naming): the names are Kokkos's

template <class To, class From>
  requires((twinmem::kokkos::detail::Pooled<To> || twinmem::kokkos::detail::Pooled<From>) &&
           !std::is_same_v<To, AnonymousSpace> && !std::is_same_v<From, AnonymousSpace>)
struct MemorySpaceAccess<To, From>
    : MemorySpaceAccess<twinmem::kokkos::detail::Plain<To>, twinmem::kokkos::detail::Plain<From>> {
 private:
  using Memory = twinmem::kokkos::detail::Memory;
  using Base = MemorySpaceAccess<twinmem::kokkos::detail::Plain<To>, twinmem::kokkos::detail::Plain<From>>;
  static constexpr bool drops_mirror = std::is_same_v<To, twinmem::kokkos::detail::Space<Memory::Device>> &&
                                       std::is_same_v<From, twinmem::kokkos::detail::Space<Memory::Mirrored>>;

 public:
  enum : bool {
    assignable = twinmem::kokkos::detail::Pooled<To> ? std::is_same_v<To, From> || drops_mirror
                                                     : static_cast<bool>(Base::assignable)
  };
};

template <class To, class From, class Exec>
  requires(twinmem::kokkos::detail::Pooled<To> || twinmem::kokkos::detail::Pooled<From>)
struct DeepCopy<To, From, Exec> {
  template <class... Arguments>
  explicit DeepCopy(Arguments... arguments) {
    using twinmem::kokkos::detail::Plain;
    const DeepCopy<Plain<To>, Plain<From>, Exec> copy(arguments...);
  }
};

#if KOKKOS_VERSION >= 30700
#define TWINMEM_REMAP_HEAD(rank)                            \
  template <class To, class From>                           \
    requires twinmem::kokkos::detail::InMirroredSpace<From> \
  struct ViewRemap<To, From, rank>
#else
#define TWINMEM_REMAP_HEAD(rank)                            \
  template <class To, class From, class Exec>               \
    requires twinmem::kokkos::detail::InMirroredSpace<From> \
  struct ViewRemap<To, From, Exec, rank>
#endif
#define TWINMEM_REMAP(rank) \
  TWINMEM_REMAP_HEAD(rank) : twinmem::kokkos::detail::MirroredRemap { using MirroredRemap::MirroredRemap; }
TWINMEM_REMAP(1);
TWINMEM_REMAP(2);
TWINMEM_REMAP(3);
TWINMEM_REMAP(4);
TWINMEM_REMAP(5);
TWINMEM_REMAP(6);
TWINMEM_REMAP(7);
TWINMEM_REMAP(8);
#undef TWINMEM_REMAP
#undef TWINMEM_REMAP_HEAD

template <twinmem::kokkos::detail::Memory M>
class SharedAllocationRecord<twinmem::kokkos::detail::Space<M>, void>
    : public twinmem::kokkos::detail::LabelledRecord {
  using Space = twinmem::kokkos::detail::Space<M>;
  static constexpr std::size_t header_room = twinmem::kokkos::detail::header_room;

 public:
  ~SharedAllocationRecord() override {
    twinmem::kokkos::detail::tell_tools_of_end(Space::name(), label().c_str(), head(), size());
    if (remembered_) twinmem::kokkos::detail::forget_record(data());
    twinmem::MemoryManager::instance().release(static_cast<std::byte*>(data()) - header_room);
  }

  static SharedAllocationRecord* allocate(const Space& space, const std::string& label, std::size_t bytes) {
    return new SharedAllocationRecord(space, label, bytes, &destroy);
  }

  static void* allocate_tracked(const Space& space, const std::string& label, std::size_t bytes) {
    if (bytes == 0) return nullptr;
    SharedAllocationTracker tracker;
    SharedAllocationRecord* const record = allocate(space, label, bytes);
    tracker.assign_allocated_record_to_uninitialized(record);
    twinmem::kokkos::detail::remember_record(record->data(), record);
    record->remembered_ = true;
    increment(record);
    return record->data();
  }

  static void deallocate_tracked(void* data) {
    if (data != nullptr) decrement(get_record(data));
  }

  static void* reallocate_tracked(void* data, std::size_t bytes) {
    if (data == nullptr) return allocate_tracked(Space(), "no-label", bytes);
    SharedAllocationRecord* const old = get_record(data);
    void* const fresh = allocate_tracked(Space(), old->label(), bytes);
    twinmem::copy(static_cast<std::byte*>(fresh), static_cast<const std::byte*>(data),
                  std::min(bytes, old->size()), {}, {});
    decrement(old);
    return fresh;
  }

  static SharedAllocationRecord* get_record(void* data) {
    return static_cast<SharedAllocationRecord*>(twinmem::kokkos::detail::recall_record(data));
  }

 protected:
  SharedAllocationRecord(const Space& space, const std::string& label, std::size_t bytes, function_type end)
      : SharedAllocationRecord(space, space, label, bytes, end) {}

  template <class Where>
  SharedAllocationRecord(const Where& where, const Space& /*space*/, const std::string& label,
                         std::size_t bytes, function_type end)
      : LabelledRecord(take(where, label, bytes), bytes, label, end) {
    twinmem::kokkos::detail::tell_tools(Space::name(), label.c_str(), head(), bytes);
  }

 private:
  template <class Where>
  static void* take(const Where& where, const std::string& label, std::size_t bytes) {
    namespace detail = twinmem::kokkos::detail;
    const std::size_t total = std::max(bytes, bytes + header_room);  // a size that wraps is still refused
    auto* const first = static_cast<std::byte*>(detail::allocate(M, total, label, detail::devices_of(where)));
    detail::write_header(first + header_room, label);
    return first + header_room;
  }

  bool remembered_ = false;
};

// NOLINTEND(readability-identifier-naming)

}  // namespace Kokkos::Impl

// Holds every use of `Kokkos::Impl`, and the differences between versions of Kokkos.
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

/// twinmem reserves this many bytes before a View's data for Kokkos's allocation header. Kokkos reads the
/// header only to name the View in a failed bounds check, and copying it to the device would cost twenty
/// times as much as the rest of making a View. Without bounds checks the header is therefore left out, and
/// its address serves only as an identifier.
#ifdef KOKKOS_ENABLE_DEBUG_BOUNDS_CHECK
inline constexpr std::size_t header_bytes = 256;
#else
inline constexpr std::size_t header_bytes = 0;
#endif

/// This is true if `Kokkos::DualView` aborts when both sides are marked as modified. Otherwise the later mark
/// wins.
#if KOKKOS_VERSION >= 40700 || defined(KOKKOS_ENABLE_DEBUG_DUALVIEW_MODIFY_CHECK)
inline constexpr bool aborts_on_two_marks = true;
#else
inline constexpr bool aborts_on_two_marks = false;
#endif
/// This is true if `Kokkos::DualView` aborts when it is made from two different host Views.
inline constexpr bool aborts_on_two_host_views = KOKKOS_VERSION >= 40700;
/// This is true if `modify<Device>()` marks a default-constructed `Kokkos::DualView`.
inline constexpr bool marks_when_empty = KOKKOS_VERSION >= 30700 && KOKKOS_VERSION < 40700;
/// This is true if a `realloc` to the same extents keeps the allocation, which other Views may share.
inline constexpr bool realloc_keeps_allocation = KOKKOS_VERSION >= 30500;

/// Returns the address by which Kokkos Tools identifies the View whose elements start at `data`.
inline const void* header_of(const void* data) { return static_cast<const Header*>(data) - 1; }

/// Writes the header before a new View's `data`, if bounds checks need one.
inline void write_header([[maybe_unused]] std::byte* data, [[maybe_unused]] const std::string& label) {
  if constexpr (header_bytes != 0) {
    Header header = {};
    label.copy(const_cast<char*>(header.label()), sizeof header - sizeof(void*) - 1);  // NOLINT(*-const-cast)
    twinmem::copy(reinterpret_cast<Header*>(data) - 1, &header, 1, {}, {});
  }
}

/// Counts the references to a View's data and stores its label, in every version of Kokkos.
class LabelledRecord : public AnyRecord {
 public:
  std::string get_label() const override { return label(); }

 protected:
  // clang-format off
  LabelledRecord(void* data, std::size_t bytes, const std::string& label, function_type deleter)
      : AnyRecord(
#ifdef KOKKOS_ENABLE_DEBUG
            &root(),
#endif
            static_cast<Header*>(data) - 1, sizeof(Header) + bytes, deleter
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

/// Keeps an object alive for as long as any View refers to this record.
template <class Owned>
class OwningRecord final : public LabelledRecord {
 public:
  OwningRecord(void* data, const std::string& label, Owned&& owned)
      : LabelledRecord(data, 0, label, &destroy), owned_(std::move(owned)) {}

 private:
  Owned owned_;
};

/// Matches a View that stores each element as separate scalars, as Kokkos before 4.4 does for
/// `Kokkos::Array`.
template <class View>
concept SplitsElements = !std::is_same_v<decltype(std::declval<View>().data()), typename View::value_type*>;

/// Returns a View in `MemorySpace` that has the shape of `view` and the elements at `data`. The result and
/// its copies keep `owned` alive.
template <class MemorySpace, class View, class Owned>
auto view_at(const void* data, const View& view, Owned owned, const std::string& label) {
  static_assert(
      !SplitsElements<View>,
      "twinmem cannot make another View of elements that Kokkos stores as separate scalars, as it does "
      "Kokkos::Array before 4.4; give the View a dimension for the components instead");
  using Result = Kokkos::View<typename View::data_type, typename View::array_layout, MemorySpace>;
  if (view.data() == nullptr) return Result();
  void* const first = const_cast<void*>(data);  // NOLINT(*-const-cast): The result is as const as `view`.
  const auto record = [&]() -> AnyRecord* { return new OwningRecord<Owned>(first, label, std::move(owned)); };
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

/// Returns the number of elements from the View's first to its last, including any gaps. Kokkos 3's own
/// `span` can reach beyond the last element, and beyond the allocation. Throws `Error` if the strides do not
/// locate the View's elements.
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

/// This is the type that `Kokkos::view_alloc` returns.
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

/// Returns the execution space instance in `properties`, or the default instance of `Exec` if there is none.
template <class Exec, class... P>
auto instance_in(const Properties<P...>& properties) {
  if constexpr (Properties<P...>::has_execution_space) {
    return static_cast<const Properties<void, typename Properties<P...>::execution_space>&>(properties).value;
  } else {
    return Exec();
  }
}

/// Holds an extent for each of the eight axes that a View can have. An extent that was not given has the
/// value `KOKKOS_IMPL_CTOR_DEFAULT_ARG`.
using Extents = std::array<std::size_t, 8>;

template <class... N>
Extents extents_from(N... given) {
  Extents extents;
  extents.fill(KOKKOS_IMPL_CTOR_DEFAULT_ARG);
  [[maybe_unused]] std::size_t axis = 0;
  ((extents[axis++] = static_cast<std::size_t>(given)), ...);
  return extents;
}

/// Waits for all earlier work, and assigns the elements whose indices are valid in both Views. The copy is
/// complete when the function returns.
template <class View>
void copy_overlap(const View& to, const View& from) {
  if constexpr (static_cast<std::size_t>(View::rank) != 0) {
    if (from.data() == nullptr || from.size() == 0 || to.size() == 0) return;
    Kokkos::fence();
    const Kokkos::Impl::ViewRemap<View, View> remap(to, from);
    Kokkos::fence();
  }
}

/// Matches an element type with a destructor, such as a struct that holds a View. Copying the bytes of such
/// an element does not make a second object.
template <class T>
concept OwnsResources = !std::is_trivially_destructible_v<T>;

template <class View>
concept InMirroredSpace = std::is_same_v<typename View::memory_space, Space<Memory::Mirrored>>;

/// Replaces the copy inside `Kokkos::resize` for `MirroredSpace`. Kokkos copies only the device side, which
/// would lose values that are newer on the host.
struct MirroredRemap {
  template <class To, class From, class... Exec>
  MirroredRemap(const To& to, const From& from, const Exec&... instance) {
    using BuiltInTo = Kokkos::View<typename To::data_type, typename To::array_layout,
                                   BuiltInSpace<typename To::memory_space>>;
    using BuiltInFrom = Kokkos::View<typename From::data_type, typename From::array_layout,
                                     BuiltInSpace<typename From::memory_space>>;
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

// NOLINTBEGIN(readability-identifier-naming): Kokkos chooses these names.

template <class To, class From>
  requires((twinmem::kokkos::detail::Pooled<To> || twinmem::kokkos::detail::Pooled<From>) &&
           !std::is_same_v<To, AnonymousSpace> && !std::is_same_v<From, AnonymousSpace>)
struct MemorySpaceAccess<To, From> : MemorySpaceAccess<twinmem::kokkos::detail::BuiltInSpace<To>,
                                                       twinmem::kokkos::detail::BuiltInSpace<From>> {
 private:
  using Memory = twinmem::kokkos::detail::Memory;
  using Base = MemorySpaceAccess<twinmem::kokkos::detail::BuiltInSpace<To>,
                                 twinmem::kokkos::detail::BuiltInSpace<From>>;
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
    using twinmem::kokkos::detail::BuiltInSpace;
    const DeepCopy<BuiltInSpace<To>, BuiltInSpace<From>, Exec> copy(arguments...);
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
  static constexpr std::size_t header_bytes = twinmem::kokkos::detail::header_bytes;

 public:
  ~SharedAllocationRecord() override {
    twinmem::kokkos::detail::notify_tools_of_deallocation(Space::name(), label().c_str(), head(), size());
    if (registered_) twinmem::kokkos::detail::unregister_record(data());
    twinmem::MemoryManager::instance().release(static_cast<std::byte*>(data()) - header_bytes);
  }

  static SharedAllocationRecord* allocate(const Space& space, const std::string& label, std::size_t bytes) {
    return new SharedAllocationRecord(space, label, bytes, &destroy);
  }

  static void* allocate_tracked(const Space& space, const std::string& label, std::size_t bytes) {
    if (bytes == 0) return nullptr;
    SharedAllocationTracker tracker;
    SharedAllocationRecord* const record = allocate(space, label, bytes);
    tracker.assign_allocated_record_to_uninitialized(record);
    twinmem::kokkos::detail::register_record(record->data(), record);
    record->registered_ = true;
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
    return static_cast<SharedAllocationRecord*>(twinmem::kokkos::detail::find_record(data));
  }

 protected:
  SharedAllocationRecord(const Space& space, const std::string& label, std::size_t bytes,
                         function_type deleter)
      : SharedAllocationRecord(space, space, label, bytes, deleter) {}

  template <class InstanceOrSpace>
  SharedAllocationRecord(const InstanceOrSpace& instance, const Space& /*space*/, const std::string& label,
                         std::size_t bytes, function_type deleter)
      : LabelledRecord(allocate_data(instance, label, bytes), bytes, label, deleter) {
    twinmem::kokkos::detail::notify_tools_of_allocation(Space::name(), label.c_str(), head(), bytes);
  }

 private:
  template <class InstanceOrSpace>
  static void* allocate_data(const InstanceOrSpace& instance, const std::string& label, std::size_t bytes) {
    namespace detail = twinmem::kokkos::detail;
    // If adding the header wraps the size, `max` keeps it too large to allocate.
    const std::size_t total = std::max(bytes, bytes + header_bytes);
    auto* const first =
        static_cast<std::byte*>(detail::allocate(M, total, label, detail::devices_of(instance)));
    detail::write_header(first + header_bytes, label);
    return first + header_bytes;
  }

  bool registered_ = false;
};

// NOLINTEND(readability-identifier-naming)

}  // namespace Kokkos::Impl

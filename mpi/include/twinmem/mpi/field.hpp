#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <exception>
#include <memory>
#include <optional>
#include <type_traits>
#include <utility>
#include <vector>

#include <twinmem/error.hpp>
#include <twinmem/mpi/boundary.hpp>
#include <twinmem/scalar.hpp>
#include <twinmem/typed.hpp>

namespace twinmem::mpi {

/// Where a field's values sit. Along each axis that is named, it has one more value than there are cells, and
/// the value on a boundary belongs to the ranks on both sides. An edge along z sits on x and y faces.
enum class Centring : std::uint8_t { Cell, FaceX, FaceY, EdgeZ, FaceZ, EdgeY, EdgeX, Vertex };

/// `First` is the fastest axis (an array of structures); `Last` is the slowest (a structure of arrays).
enum class ComponentAxis : std::uint8_t { First, Last };

namespace detail {
/// The dimensions of an array that knows them. Strides are in elements.
struct ArrayShape {
  std::size_t rank = 0;
  std::array<std::size_t, 4> extents = {};
  std::array<std::size_t, 4> strides = {};
};

template <class A>
concept ShapedArray = requires(const A& array) {
  requires std::is_pointer_v<decltype(array.data())>;
  array.extent(0);
  array.stride(0);
  static_cast<std::size_t>(A::rank);
};

/// Throws `Error` if `data()` and the strides do not locate the elements of an `A`. The check depends only on
/// the type, so every rank throws.
template <ShapedArray A>
void require_strided_elements() {
  using Stored = std::remove_pointer_t<decltype(std::declval<const A&>().data())>;
  if constexpr (requires { requires !std::is_same_v<const typename A::value_type, const Stored>; }) {
    throw Error(
        "twinmem: field: the View stores each element as separate scalars, as Kokkos before 4.4 does for "
        "Kokkos::Array; give the View a dimension for the components instead, such as double**[3]");
  } else if constexpr (requires { A::array_layout::inner_pattern; }) {
    throw Error(
        "twinmem: field: a View of LayoutTiled has no strides; use LayoutLeft, LayoutRight or LayoutStride");
  }
}

template <class T>
constexpr bool holds_complex() {
  using Element = std::remove_all_extents_t<T>;
  if constexpr (twinmem::detail::is_std_array<Element>) {
    return holds_complex<typename Element::value_type>();
  } else {
    return twinmem::detail::Complex<Element>;
  }
}

/// For each axis, the lower and the upper.
using Boundaries = std::array<std::array<Boundary, 2>, 3>;

/// The arrays of a field that has one for each patch.
struct PatchArrays {
  std::vector<void*> data;
  std::vector<ArrayShape> shapes = {};    ///< if they know their dimensions
  std::vector<std::size_t> lengths = {};  ///< if they are containers
};

struct FieldSpec {
  void* data = nullptr;
  std::size_t element_bytes = 0;
  twinmem::detail::Scalar scalar = {};
  Centring centring = Centring::Cell;
  std::size_t components = 1;
  ComponentAxis component_axis = ComponentAxis::First;
  std::optional<std::size_t> pitch_bytes = {};
  std::optional<std::array<std::size_t, 4>> strides = {};
  std::optional<ArrayShape> shape = {};
  std::optional<std::size_t> length = {};  ///< in elements, of a container
  bool complex = false;
  Boundaries boundaries = {};
  std::optional<int> stray_axis = {};               ///< that was given a boundary, and is not 0, 1 or 2
  std::shared_ptr<const PatchArrays> patches = {};  ///< in place of `data`, `shape` and `length`
  /// Why a binding could not convert a call's arguments. The call throws it as it would its own complaint.
  std::exception_ptr refusal = {};
  /// A binding's name for an opaque element type, on which the ranks must agree. The text is never freed.
  const char* type_name = nullptr;
};
}  // namespace detail

/// An array to exchange, from its first ghost. It owns nothing; each method returns a changed copy.
class Field {
 public:
  /// It names no array.
  Field() = default;
  /// For `field` and `patch_field`.
  explicit Field(detail::FieldSpec spec) : spec_(std::move(spec)) {}

  /// By default its values sit in the cells.
  [[nodiscard]] Field centred(Centring centring) const {
    Field changed = *this;
    changed.spec_.centring = centring;
    return changed;
  }

  /// It has `count` elements at each point.
  [[nodiscard]] Field components(std::size_t count, ComponentAxis axis) const {
    Field changed = *this;
    changed.spec_.components = count;
    changed.spec_.component_axis = axis;
    return changed;
  }

  /// Bytes from one row along axis 0 to the next.
  [[nodiscard]] Field pitch(std::size_t row_bytes) const {
    Field changed = *this;
    changed.spec_.pitch_bytes = row_bytes;
    return changed;
  }

  /// Elements between neighbours along each axis, and between components. They replace the pitch and the
  /// component axis.
  [[nodiscard]] Field strides(const std::array<std::size_t, 3>& axes, std::size_t components = 1) const {
    Field changed = *this;
    changed.spec_.strides = {axes[0], axes[1], axes[2], components};
    return changed;
  }

  /// What a forward exchange writes beyond the two walls of an axis. Other operations pass over it. An
  /// exchange throws `Error` if the axis is periodic or not the plan's, or the rule does not suit the
  /// elements.
  [[nodiscard]] Field boundary(int axis, Boundary lower, Boundary upper) const {
    Field changed = *this;
    if (axis >= 0 && axis < 3) {
      changed.spec_.boundaries[static_cast<std::size_t>(axis)] = {lower, upper};
    } else {
      changed.spec_.stray_axis = axis;
    }
    return changed;
  }

  /// For twinmem's own use.
  const detail::FieldSpec& spec() const { return spec_; }

 private:
  detail::FieldSpec spec_;
};

/// An array on the side that `data` addresses. By default it is dense, of cells + 2 * ghost, with axis 0
/// fastest. It is checked when it is exchanged.
template <class T>
Field field(T* data) {
  static_assert(!std::is_const_v<T>, "an exchange writes the field");
  static_assert(std::is_trivially_copyable_v<T>, "elements travel as bytes");
  return Field({.data = data,
                .element_bytes = sizeof(T),
                .scalar = twinmem::detail::scalar_of<T>(),
                .complex = detail::holds_complex<T>()});
}

/// One side of an `Array`, a vector or the like that is in the registry. Its length is checked.
template <twinmem::detail::Elements R>
Field field(R& elements, Side side) {
  auto* const data = std::ranges::data(elements);
  detail::FieldSpec spec = field(side == Side::Device ? device_ptr(data) : host_ptr(data)).spec();
  spec.length = std::ranges::size(elements);
  return Field(spec);
}

/// A Kokkos View or subview of any layout, ghosts included. Its dimensions are the plan's axes in order; one
/// more holds the components, and is the last unless `components` says `First`. The extents are checked.
template <detail::ShapedArray A>
Field field(const A& array) {
  constexpr auto rank = static_cast<std::size_t>(A::rank);
  static_assert(rank >= 1 && rank <= 4, "a field has up to three axes, and its components");
  detail::require_strided_elements<A>();
  detail::FieldSpec spec = field(array.data()).spec();
  spec.component_axis = ComponentAxis::Last;
  detail::ArrayShape& shape = spec.shape.emplace(detail::ArrayShape{.rank = rank});
  for (std::size_t i = 0; i < rank; ++i) {
    shape.extents[i] = array.extent(i);
    shape.strides[i] = array.stride(i);
  }
  return Field(spec);
}

}  // namespace twinmem::mpi

// Defines `Field`, which describes an array to exchange, and the `field` functions that make a `Field` from a
// pointer, a container or a Kokkos View.
#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <exception>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <type_traits>
#include <utility>
#include <vector>

#include <twinmem/error.hpp>
#include <twinmem/mpi/boundary.hpp>
#include <twinmem/scalar.hpp>
#include <twinmem/typed.hpp>

namespace twinmem::mpi {

/// Says where in a cell a field's values sit. `FaceX` is staggered along x, `EdgeZ` along x and y, and
/// `Vertex` along every axis. Along a staggered axis the field has one more value than there are cells, and
/// the value on a boundary belongs to the ranks on both sides.
enum class Centring : std::uint8_t { Cell, FaceX, FaceY, EdgeZ, FaceZ, EdgeY, EdgeX, Vertex };

/// Says where the components lie. `First` makes them the fastest axis (an array of structures), and `Last`
/// makes them the slowest axis (a structure of arrays).
enum class ComponentAxis : std::uint8_t { First, Last };

namespace detail {
/// Holds the dimensions of an array that knows them, such as a Kokkos View. Strides are in elements.
struct ArrayShape {
  static constexpr std::size_t max_rank = 7;

  std::size_t rank = 0;
  std::array<std::size_t, max_rank> extents = {};
  std::array<std::size_t, max_rank> strides = {};

  bool operator==(const ArrayShape&) const = default;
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

/// Holds the lower and the upper boundary of each axis.
using Boundaries = std::array<std::array<Boundary, 2>, 3>;

/// Holds the arrays of a field that has one array for each patch.
struct PatchArrays {
  std::vector<void*> data;
  std::vector<ArrayShape> shapes = {};    ///< `shapes` is empty unless the arrays know their dimensions.
  std::vector<std::size_t> lengths = {};  ///< `lengths` is empty unless the arrays are containers.

  bool operator==(const PatchArrays&) const = default;
};

/// Holds the arguments of `Field::dimensions`.
struct DimensionNames {
  std::string letters;
  std::vector<std::size_t> counts = {};

  bool operator==(const DimensionNames&) const = default;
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
  /// Holds the number of elements, if the array is a container.
  std::optional<std::size_t> length = {};
  bool complex = false;
  Boundaries boundaries = {};
  /// Holds an axis other than 0, 1 or 2 that was given a boundary, so that the exchange can report it.
  std::optional<int> stray_axis = {};
  /// Replaces `data`, `shape` and `length` in a field from `patch_field`.
  std::shared_ptr<const PatchArrays> patches = {};
  /// Holds the error of a language binding that could not convert a call's arguments. The exchange throws
  /// this error as it would throw an argument error of its own.
  std::exception_ptr refusal = {};
  /// Holds a language binding's name for an opaque element type, on which the ranks must agree. The text is
  /// never freed.
  const char* type_name = nullptr;
  std::optional<std::array<int, 3>> order = {};
  std::optional<DimensionNames> dimensions = {};
  bool read_only = false;  ///< `read_only` is true if the elements are `const`.

  bool operator==(const FieldSpec&) const = default;
};
}  // namespace detail

/// Describes an array to exchange, starting at its first ghost. A `Field` owns no memory, and each method
/// that sets a property returns a changed copy.
class Field {
 public:
  /// Makes a field that refers to no array.
  Field() = default;
  /// Wraps `spec`. Call `field` or `patch_field` instead of this constructor.
  explicit Field(detail::FieldSpec spec) : spec_(std::move(spec)) {}

  /// Returns a copy whose values sit at `centring`. The default is `Centring::Cell`.
  [[nodiscard]] Field centred(Centring centring) const {
    Field changed = *this;
    changed.spec_.centring = centring;
    return changed;
  }

  /// Returns a copy that has `count` elements at each point, laid out as `axis` says.
  [[nodiscard]] Field components(std::size_t count, ComponentAxis axis) const {
    Field changed = *this;
    changed.spec_.components = count;
    changed.spec_.component_axis = axis;
    return changed;
  }

  /// Returns a copy in which rows along the fastest axis start `row_bytes` bytes apart.
  [[nodiscard]] Field pitch(std::size_t row_bytes) const {
    Field changed = *this;
    changed.spec_.pitch_bytes = row_bytes;
    return changed;
  }

  /// Returns a copy with the given strides, in elements. `axes` has the stride along each axis, and
  /// `components` is the stride between components. The strides replace the pitch and the component axis.
  [[nodiscard]] Field strides(const std::array<std::size_t, 3>& axes, std::size_t components = 1) const {
    Field changed = *this;
    changed.spec_.strides = {axes[0], axes[1], axes[2], components};
    return changed;
  }

  /// Returns a copy whose axes lie in memory in the order `axes`, fastest first. The default is `{0, 1, 2}`,
  /// and `q(i, k, j)` in Fortran has `{0, 2, 1}`. For a View, the dimension with the smallest stride is axis
  /// `axes[0]`, and so on. An exchange throws `Error` unless `axes` has each of 0, 1 and 2, or if the field
  /// also has `strides` or `dimensions`.
  [[nodiscard]] Field order(std::array<int, 3> axes) const {
    Field changed = *this;
    changed.spec_.order = axes;
    return changed;
  }

  /// Returns a copy whose dimensions are named by `letters`: `x`, `y` and `z` for the axes 0, 1 and 2, and
  /// `c` for components. An axis that the plan does not have counts as components too. A field that lacks one
  /// of the plan's axes is a surface field, so `"xy"` describes `ps(i, j)` and `"xzyc"` describes `q(i, k, j,
  /// n)`. A field with letters takes no `order` or `strides`.
  ///
  /// For a View, the letters follow its indices. For a pointer they go from the fastest dimension to the
  /// slowest, and `counts` must have the length of each dimension of components, of which there may be four.
  [[nodiscard]] Field dimensions(std::string_view letters, std::vector<std::size_t> counts = {}) const {
    Field changed = *this;
    changed.spec_.dimensions = {std::string(letters), std::move(counts)};
    return changed;
  }

  /// Returns a copy for which a forward exchange applies `lower` and `upper` beyond the two walls of `axis`.
  /// Other operations ignore these rules. An exchange throws `Error` if the axis is periodic or is not an
  /// axis of the plan, or if a rule does not suit the element type.
  [[nodiscard]] Field boundary(int axis, Boundary lower, Boundary upper) const {
    Field changed = *this;
    if (axis >= 0 && axis < 3) {
      changed.spec_.boundaries[static_cast<std::size_t>(axis)] = {lower, upper};
    } else {
      changed.spec_.stray_axis = axis;
    }
    return changed;
  }

  /// Returns the description of the field, for twinmem's own use.
  const detail::FieldSpec& spec() const { return spec_; }

 private:
  detail::FieldSpec spec_;
};

/// Returns a field for the array at `data`, on the host or the device. By default the array is dense, has
/// cells + 2 * ghost values along each axis, and has axis 0 fastest. The exchange checks the array. Only a
/// reduction and the source of a redistribution take `const` elements.
template <class T>
Field field(T* data) {
  static_assert(std::is_trivially_copyable_v<T>, "elements travel as bytes");
  using Element = std::remove_const_t<T>;
  return Field({.data = const_cast<Element*>(data),  // NOLINT(*-const-cast): `read_only` keeps the constness
                .element_bytes = sizeof(T),
                .scalar = twinmem::detail::scalar_of<Element>(),
                .complex = detail::holds_complex<Element>(),
                .read_only = std::is_const_v<T>});
}

/// Returns a field for the copy of `elements` on `side`. `elements` is a container in the registry, such as
/// an `Array` or a vector. The exchange checks the container's length.
template <twinmem::detail::Elements R>
Field field(R& elements, Side side) {
  auto* const data = std::ranges::data(elements);
  detail::FieldSpec spec = field(side == Side::Device ? device_ptr(data) : host_ptr(data)).spec();
  spec.length = std::ranges::size(elements);
  return Field(spec);
}

/// Returns a field for `array`, a Kokkos View or subview of any layout, ghosts included. The View's
/// first dimensions are the plan's axes, and any others hold components. If `components` says `First`, the
/// axes are the last dimensions instead. A View with fewer dimensions than the plan has axes is a surface
/// field. The exchange checks the extents. Throws `Error` if strides cannot locate the View's elements, as
/// with `LayoutTiled`.
template <detail::ShapedArray A>
Field field(const A& array) {
  constexpr auto rank = static_cast<std::size_t>(A::rank);
  static_assert(rank >= 1 && rank <= detail::ArrayShape::max_rank, "a field has 1 to 7 dimensions");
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

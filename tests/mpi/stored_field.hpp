// A field that each rank stores in its own random way: in any order, with padding, and in any kind of memory.
#pragma once

#include <algorithm>
#include <cstring>
#include <numeric>
#include <optional>
#include <string>

#include "mpi/random_cuts.hpp"

namespace twinmem::test {

/// Holds what all ranks agree on about a field.
struct FieldKind {
  std::array<int, 3> stagger = {};
  std::array<bool, 3> missing = {};
  std::array<std::size_t, 2> components = {1, 1};

  static FieldKind draw(int axes, bool may_be_surface, std::mt19937& random) {
    FieldKind kind;
    if (may_be_surface && axes > 1 && random() % 4 == 0)
      kind.missing.at(random() % static_cast<unsigned>(axes)) = true;
    const auto centring = random() % 2 == 0 ? 0 : random() % 8;
    for (std::size_t axis = 0; std::cmp_less(axis, axes); ++axis)
      kind.stagger[axis] = !kind.missing[axis] && (centring >> axis) % 2 == 1 ? 1 : 0;
    for (std::size_t& count : kind.components) count = random() % 2 == 0 ? 1 : 2 + (random() % 2);
    return kind;
  }
  int component_count() const { return static_cast<int>(components[0] * components[1]); }
};

enum class Memory : std::uint8_t { Device, Pinned, Pageable };

inline Memory draw_memory(std::mt19937& random) {
  return std::array{Memory::Device, Memory::Device, Memory::Pinned, Memory::Pageable}.at(random() % 4);
}

inline AllocOptions options_for(Memory memory) {
  constexpr std::array kinds = {AllocKind::Device, AllocKind::HostPinned, AllocKind::HostOnly};
  return {.kind = kinds.at(static_cast<std::size_t>(memory))};
}

/// Returns `point` moved into the domain on each periodic axis.
inline Point wrapped(Point point, const mpi::Domain& domain) {
  for (std::size_t axis = 0; axis < 3; ++axis) {
    const int cells = domain.cells[axis];
    if (domain.periodic[axis]) point[axis] = ((point[axis] % cells) + cells) % cells;
  }
  return point;
}

template <class Visit>
void for_each_index(const Point& first, const Point& count, const Visit& visit) {
  for (int z = 0; z < count[2]; ++z) {
    for (int y = 0; y < count[1]; ++y) {
      for (int x = 0; x < count[0]; ++x) visit(Point{first[0] + x, first[1] + y, first[2] + z});
    }
  }
}

/// Returns the index of the value at `point` as the cell that takes it sees it, if any of `patches` has the
/// value.
inline std::optional<Point> owned_index(const Point& point, const FieldKind& kind, const mpi::Domain& domain,
                                        const std::vector<mpi::Patch>& patches) {
  std::optional<Point> index;
  for_each_index(
      {}, {1 + kind.stagger[0], 1 + kind.stagger[1], 1 + kind.stagger[2]}, [&](const Point& shift) {
        const Point cell = wrapped({point[0] - shift[0], point[1] - shift[1], point[2] - shift[2]}, domain);
        const auto has_cell = [&](const mpi::Patch& patch) {
          return std::ranges::all_of(std::array<std::size_t, 3>{0, 1, 2}, [&](std::size_t axis) {
            return cell[axis] >= patch.first[axis] && cell[axis] < patch.first[axis] + patch.cells[axis];
          });
        };
        if (!index && std::ranges::any_of(patches, has_cell))
          index = {cell[0] + shift[0], cell[1] + shift[1], cell[2] + shift[2]};
      });
  return index;
}

/// Returns true if a cell of `box` lies in a patch, while a cell below it on a missing axis lies in none.
/// With `only_index_0`, the other cells below it do not matter.
inline bool lies_above_gap(const mpi::Patch& box, const FieldKind& kind, const CutDomain& cut,
                           bool only_index_0) {
  const auto is_owned = [&](const Point& cell) {
    return owned_index(cell, {}, cut.domain, cut.all).has_value();
  };
  bool found = false;
  for_each_index(box.first, box.cells, [&](const Point& cell) {
    for (std::size_t axis = 0; axis < 3; ++axis) {
      if (!kind.missing[axis] || cell[axis] == 0) continue;
      Point below = cell;
      below[axis] = only_index_0 ? 0 : cell[axis] - 1;
      found = found || (is_owned(cell) && !is_owned(below));
    }
  });
  return found;
}

template <class T>
class StoredField {
 public:
  /// Describes one value. Its `point` is in the domain's indices, is not wrapped, and is 0 on a missing axis.
  struct Value {
    const mpi::Patch& patch;
    Point point;
    int component;
    bool is_ghost;
    T& value;
  };

  /// Every ghost and all padding start as `filler`. `random` may differ between the ranks.
  StoredField(const std::vector<mpi::Patch>& patches, int axes, const Point& ghost, const FieldKind& kind,
              Memory memory, T filler, std::mt19937& random)
      : axes_(static_cast<std::size_t>(axes)),
        ghost_(ghost),
        kind_(kind),
        form_(static_cast<Form>(random() % 3)) {
    if (form_ == Form::Ordered && (kind.components[1] != 1 || kind.missing != std::array<bool, 3>{}))
      form_ = Form::Lettered;
    draw_order(random);
    for (const mpi::Patch& patch : patches) {
      Part& part = parts_.emplace_back(Part{patch});
      std::size_t size = 1;
      for (const std::size_t dimension : order_) {
        part.strides.at(dimension) = size;
        size *= extent(patch, dimension) + (form_ == Form::View ? random() % 2 : 0);
      }
      part.values.assign(size, filler);
      part.memory = Array<T>(size, options_for(memory));
    }
  }

  /// Calls `visit` with each `Value` of the host's copy, which `store` then writes to the field's memory.
  template <class Visit>
  void for_each(const Visit& visit) {
    for (Part& part : parts_) {
      const auto count = [&](std::size_t axis) { return static_cast<int>(extent(part.patch, axis)); };
      for_each_index({}, {count(0), count(1), count(2)}, [&](const Point& index) {
        Point point = {};
        bool is_ghost = false;
        std::size_t offset = 0;
        for (std::size_t axis = 0; axis < 3; ++axis) {
          if (kind_.missing[axis]) continue;
          point[axis] = part.patch.first[axis] + index[axis] - ghost_[axis];
          is_ghost = is_ghost || index[axis] < ghost_[axis] || index[axis] >= count(axis) - ghost_[axis];
          offset += static_cast<std::size_t>(index[axis]) * part.strides[axis];
        }
        for (std::size_t i = 0; std::cmp_less(i, kind_.component_count()); ++i) {
          T& value = part.values[offset + (i % kind_.components[0] * part.strides[3]) +
                                 (i / kind_.components[0] * part.strides[4])];
          visit(Value{part.patch, point, static_cast<int>(i), is_ghost, value});
        }
      });
    }
  }

  void store() {
    for (Part& part : parts_) copy(part.memory.data(), part.values.data(), part.values.size());
  }
  /// Returns true if the field's memory, padding included, has the bits of the host's copy.
  bool matches() const {
    return std::ranges::all_of(parts_, [](const Part& part) {
      return std::ranges::equal(std::as_bytes(std::span<const T>(values_of(part.memory))),
                                std::as_bytes(std::span(part.values)));
    });
  }

  mpi::Field field() {
    const auto centring =
        static_cast<mpi::Centring>(kind_.stagger[0] + (2 * kind_.stagger[1]) + (4 * kind_.stagger[2]));
    return (form_ == Form::View ? as_views() : as_pointers()).centred(centring);
  }

 private:
  enum class Form : std::uint8_t { Ordered, Lettered, View };
  /// The dimensions 0 to 2 are the axes, and 3 and 4 are components.
  using PerDimension = std::array<std::size_t, 5>;

  struct Part {
    mpi::Patch patch;
    PerDimension strides = {};
    std::vector<T> values = {};
    Array<T> memory = {};
  };
  struct View {
    static constexpr std::size_t rank = 5;

    T* first;
    PerDimension extents;
    PerDimension strides;

    T* data() const { return first; }
    std::size_t extent(std::size_t i) const { return extents.at(i); }
    std::size_t stride(std::size_t i) const { return strides.at(i); }
  };

  void draw_order(std::mt19937& random) {
    std::iota(order_.begin(), order_.end(), 0);
    std::ranges::shuffle(order_, random);
    if (form_ == Form::View) return;
    // For a pointer, the first dimension of components is the faster one.
    const auto first = std::ranges::find(order_, 3U);
    const auto second = std::ranges::find(order_, 4U);
    if (second < first) std::iter_swap(first, second);
    if (form_ == Form::Ordered && order_.front() != 3) {
      for (const std::size_t components : {3U, 4U}) {
        const auto found = std::ranges::find(order_, components);
        std::rotate(found, found + 1, order_.end());
      }
    }
  }

  std::size_t extent(const mpi::Patch& patch, std::size_t dimension) const {
    if (dimension >= 3) return kind_.components.at(dimension - 3);
    if (kind_.missing[dimension]) return 1;
    const int points = patch.cells[dimension] + kind_.stagger[dimension] + (2 * ghost_[dimension]);
    return static_cast<std::size_t>(points);
  }
  bool is_axis(std::size_t dimension) const { return dimension < axes_ && !kind_.missing[dimension]; }

  mpi::Field as_views() {
    std::vector<View> views;
    std::string letters;
    for (std::size_t i = 0; i < View::rank; ++i) letters += is_axis(i) ? "XYZ"[i] : 'C';
    for (Part& part : parts_) {
      View& view = views.emplace_back(View{part.memory.data(), {}, part.strides});
      for (std::size_t i = 0; i < View::rank; ++i) view.extents[i] = extent(part.patch, i);
    }
    return (views.size() == 1 ? mpi::field(views.front()) : mpi::patch_field(views)).dimensions(letters);
  }

  mpi::Field as_pointers() {
    std::vector<T*> arrays;
    for (Part& part : parts_) arrays.push_back(part.memory.data());
    const mpi::Field field = arrays.size() == 1 ? mpi::field(arrays.front()) : mpi::patch_field(arrays);
    std::string letters;
    std::vector<int> axes;
    for (const std::size_t dimension : order_) {
      if (dimension < 3) axes.push_back(static_cast<int>(dimension));
      if (dimension >= 3 || is_axis(dimension)) letters += std::string(1, "xyzcc"[dimension]) + ", ";
    }
    if (form_ == Form::Lettered) return field.dimensions(letters, {kind_.components[0], kind_.components[1]});
    const auto side = order_.front() == 3 ? mpi::ComponentAxis::First : mpi::ComponentAxis::Last;
    return field.order({axes[0], axes[1], axes[2]}).components(kind_.components[0], side);
  }

  std::size_t axes_;
  Point ghost_;
  FieldKind kind_;
  Form form_;
  PerDimension order_ = {};  // It lists the dimensions from the fastest to the slowest.
  std::vector<Part> parts_;
};

/// Returns a number that differs for every value of a small domain, and is the same for all owners of one.
inline std::int32_t id_of(const Point& point, int component, const mpi::Domain& domain) {
  const auto [x, y, z] = wrapped(point, domain);
  return (((((z * (domain.cells[1] + 1)) + y) * (domain.cells[0] + 1)) + x) * 9) + component;
}

/// Returns a generator that differs between the ranks.
inline std::mt19937 own_generator(std::mt19937& shared) {
  return std::mt19937(shared() + static_cast<unsigned>(world_rank()));
}

}  // namespace twinmem::test

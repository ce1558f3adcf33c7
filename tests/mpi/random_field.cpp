#include "mpi/random_field.hpp"

#include <algorithm>

namespace twinmem::test {

template <class Visit>
void RandomField::for_each_value(const mpi::Patch& patch, const Point& margin, const Visit& visit) const {
  const auto end = [&](std::size_t axis) {
    return patch.first[axis] + patch.cells[axis] + extra_[axis] + margin[axis];
  };
  for (int z = patch.first[2] - margin[2]; z < end(2); ++z) {
    for (int y = patch.first[1] - margin[1]; y < end(1); ++y) {
      for (int x = patch.first[0] - margin[0]; x < end(0); ++x) {
        for (std::size_t component = 0; component < components_; ++component)
          visit(Point{x, y, z}, component);
      }
    }
  }
}

RandomField::RandomField(const CutDomain& cut, const mpi::ExchangeOptions& options, bool on_host,
                         std::mt19937& random)
    : cut_(cut), options_(options), components_(1 + (random() % 3)) {
  const unsigned centring = draw_centring(random);
  draw_boundaries(random);
  lay_out(random);
  std::size_t values = components_;
  for (const int cells : cut.domain.cells) values *= static_cast<std::size_t>(cells) + 1;
  options.operation == mpi::Operation::Forward ? expect_copies(values) : expect_folds(values);

  std::vector<Value*> arrays;
  for (Part& part : parts_) {
    part.memory =
        Array<Value>(part.before.size(), {.kind = on_host ? AllocKind::HostOnly : AllocKind::Device});
    copy(part.memory.data(), part.before.data(), part.before.size());
    arrays.push_back(part.memory.data());
  }
  field_ = (cut.for_halo_plan ? mpi::field(arrays.front()) : mpi::patch_field(arrays))
               .centred(static_cast<mpi::Centring>(centring))
               .components(components_, form_ == 1 ? mpi::ComponentAxis::Last : mpi::ComponentAxis::First);
  for (std::size_t axis = 0; axis < 3; ++axis)
    field_ = field_.boundary(static_cast<int>(axis), boundaries_[axis][0], boundaries_[axis][1]);
  if (form_ < 2) return;
  const auto [x, y, z, component] = strides_;
  field_ = form_ == 2 ? field_.pitch(y * sizeof(Value)) : field_.strides({x, y, z}, component);
}

void RandomField::check() const {
  for (const Part& part : parts_) EXPECT_TRUE(values_of(part.memory) == part.after);
}

unsigned RandomField::draw_centring(std::mt19937& random) {
  const mpi::Domain& domain = cut_.domain;
  const bool needs_links = cut_.for_halo_plan && options_.operation != mpi::Operation::Forward;
  unsigned centring = random() % 8;
  for (std::size_t axis = 0; axis < 3; ++axis) {
    if (needs_links && (!domain.corners || domain.ghost[axis] == 0)) centring &= ~(1U << axis);
    extra_[axis] = std::cmp_less(axis, domain.axes) && (centring >> axis) % 2 == 1 ? 1 : 0;
  }
  return centring;
}

void RandomField::draw_boundaries(std::mt19937& random) {
  using mpi::Boundary;
  if (random() % 4 == 0) return;
  for (std::size_t axis = 0; std::cmp_less(axis, cut_.domain.axes); ++axis) {
    if (cut_.domain.periodic[axis]) continue;
    for (Boundary& side : boundaries_[axis]) {
      const double number = static_cast<double>(random() % 100);
      side = std::array{Boundary::keep(), Boundary::even(), Boundary::odd(number / 2), Boundary::nearest(),
                        Boundary::constant(number)}
                 .at(random() % 5);
    }
  }
}

// The forms are dense with components first or last, pitched, and strided in any order, which differs between
// the ranks.
void RandomField::lay_out(std::mt19937& random) {
  form_ = random() % 4;
  std::array<std::size_t, 4> order = {3, 0, 1, 2};
  if (form_ == 1) order = {0, 1, 2, 3};
  std::mt19937 own(random() + static_cast<unsigned>(world_rank()));
  if (form_ == 3) std::ranges::shuffle(order, own);
  const std::size_t step = form_ == 3 ? 1 + (random() % 2) : 1;
  Point widest = {};  // a pitch or strides serve all patches
  for (const mpi::Patch& patch : cut_.mine)
    std::ranges::transform(widest, patch.cells, widest.begin(), std::ranges::max);
  for (const mpi::Patch& patch : cut_.mine) {
    std::size_t size = step;
    for (const std::size_t axis : order) {
      strides_[axis] = size;
      const bool padded = form_ == 3 || (form_ == 2 && axis == 0);
      size *= axis == 3 ? components_
                        : static_cast<std::size_t>((padded ? widest : patch.cells)[axis] + extra_[axis] +
                                                   (2 * cut_.domain.ghost[axis]));
      if (padded && axis == 0) size += 3;
    }
    Part& part = parts_.emplace_back(Part{patch, strides_, std::vector<Value>(size)});
    for (std::size_t i = 0; i < size; ++i)
      part.before[i] = -static_cast<Value>((((i + parts_.size()) * 7919) % 1009) + 1) * (world_rank() + 1);
    part.after = part.before;
  }
}

std::size_t RandomField::in_part(const Part& part, const Point& point, std::size_t component) const {
  std::size_t index = component * part.strides[3];
  for (std::size_t axis = 0; axis < 3; ++axis) {
    index += static_cast<std::size_t>(point[axis] - part.patch.first[axis] + cut_.domain.ghost[axis]) *
             part.strides[axis];
  }
  return index;
}

std::optional<std::size_t> RandomField::in_domain(const Point& point, std::size_t component) const {
  std::size_t index = 0;
  for (std::size_t axis = 0; axis < 3; ++axis) {
    const int cells = cut_.domain.cells[axis];
    const int at = cut_.domain.periodic[axis] ? ((point[axis] % cells) + cells) % cells : point[axis];
    if (at < 0 || at >= cells + extra_[axis]) return std::nullopt;
    index = (index * static_cast<std::size_t>(cells + 1)) + static_cast<std::size_t>(at);
  }
  return (index * components_) + component;
}

std::optional<int> RandomField::outside(const Part& part, const Point& point) const {
  int axes = 0;
  for (std::size_t axis = 0; axis < 3; ++axis) {
    const int at = point[axis] - part.patch.first[axis];
    const int layer = std::max(-at, at - part.patch.cells[axis] - extra_[axis] + 1);
    if (layer > (options_.axes[axis] ? options_.depth.value_or(layer) : 0)) return std::nullopt;
    axes += layer > 0 ? 1 : 0;
  }
  return cut_.domain.corners || axes <= 1 ? std::optional(axes) : std::nullopt;
}

void RandomField::expect_copies(std::size_t values) {
  std::vector<bool> covered(values);
  for (const mpi::Patch& patch : cut_.all) {
    for_each_value(patch, {}, [&](const Point& point, std::size_t component) {
      covered[in_domain(point, component).value()] = true;
    });
  }
  for (Part& part : parts_) {
    for_each_value(part.patch, cut_.domain.ghost, [&](const Point& point, std::size_t component) {
      const std::optional<int> axes = outside(part, point);
      const std::optional<std::size_t> id = in_domain(point, component);
      if (!axes || !id || !covered[*id]) return;
      part.after[in_part(part, point, component)] = static_cast<Value>(*id);
      if (axes == 0) part.before[in_part(part, point, component)] = static_cast<Value>(*id);
    });
    for_each_value(part.patch, cut_.domain.ghost, [&](const Point& point, std::size_t component) {
      if (outside(part, point))
        part.after[in_part(part, point, component)] = after_walls(part, point, component);
    });
  }
}

// The last axis to be filled has the last word.
// NOLINTNEXTLINE(misc-no-recursion)
RandomField::Value RandomField::after_walls(const Part& part, const Point& point,
                                            std::size_t component) const {
  using enum mpi::Boundary::Rule;
  for (std::size_t axis = 3; axis-- > 0;) {
    const int last = cut_.domain.cells[axis] + extra_[axis] - 1;
    const bool below = point[axis] < 0;
    const mpi::Boundary& boundary = boundaries_[axis][below ? 0 : 1];
    if ((!below && point[axis] <= last) || boundary.rule() == Keep) continue;
    if (boundary.rule() == Constant) return static_cast<Value>(boundary.value());
    Point source = point;
    source[axis] = below ? extra_[axis] - 1 - point[axis] : (2 * last) + 1 - extra_[axis] - point[axis];
    if (boundary.rule() == Nearest) source[axis] = below ? 0 : last;
    const Value value = after_walls(part, source, component);
    return boundary.rule() == Odd ? static_cast<Value>(2 * boundary.value()) - value : value;
  }
  return part.after[in_part(part, point, component)];
}

void RandomField::expect_folds(std::size_t values) {
  const bool sums = options_.operation == mpi::Operation::ReverseSum;
  std::vector<Value> all(values);
  for (const Part& part : parts_) {
    for_each_value(part.patch, cut_.domain.ghost, [&](const Point& point, std::size_t component) {
      const std::optional<std::size_t> id = in_domain(point, component);
      if (!id || !outside(part, point)) return;
      const Value term = part.before[in_part(part, point, component)];
      all[*id] = sums ? all[*id] + term : std::min(all[*id], term);
    });
  }
  MPI_Allreduce(MPI_IN_PLACE, all.data(), static_cast<int>(all.size()), MPI_INT64_T, sums ? MPI_SUM : MPI_MIN,
                MPI_COMM_WORLD);
  for (Part& part : parts_) {
    for_each_value(part.patch, {}, [&](const Point& point, std::size_t component) {
      part.after[in_part(part, point, component)] = all[in_domain(point, component).value()];
    });
  }
}

}  // namespace twinmem::test

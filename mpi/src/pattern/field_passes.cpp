#include "pattern/field_passes.hpp"

#include <algorithm>
#include <numeric>
#include <tuple>

namespace twinmem::mpi::detail {
namespace {

/// Holds what changes from one value to another: its offset in the first and in the second field of a dot
/// product, its position and its component. The sums wrap around.
using Steps = std::array<std::size_t, 4>;
constexpr std::size_t position_step = 2;
constexpr std::size_t component_step = 3;

Steps advanced(Steps from, const Steps& step, std::size_t count) {
  for (std::size_t i = 0; i < from.size(); ++i) from[i] += count * step[i];
  return from;
}

struct ValueAxis {
  std::size_t count = 1;
  Steps step = {};
};

/// Returns the same values on as few axes as possible, with the fastest in the first field first.
std::vector<ValueAxis> joined(std::vector<ValueAxis> axes) {
  std::erase_if(axes, [](const ValueAxis& axis) { return axis.count == 1; });
  std::ranges::sort(axes, {}, [](const ValueAxis& axis) { return axis.step[0]; });
  std::vector<ValueAxis> all;
  for (const ValueAxis& axis : axes) {
    if (!all.empty() && axis.step == advanced({}, all.back().step, all.back().count)) {
      all.back().count *= axis.count;
    } else {
      all.push_back(axis);
    }
  }
  return all;
}

bool have_same_strides(const FieldLayout& one, const FieldLayout& other) {
  if (one.scalar != other.scalar || one.element_bytes != other.element_bytes || one.side != other.side ||
      one.staggered != other.staggered || one.missing != other.missing)
    return false;
  for (std::size_t patch = 0; patch < one.array_count(); ++patch) {
    const ArrayLayout array = one.array(patch);
    if (array.extents != other.array(patch).extents || array.strides != other.array(patch).strides)
      return false;
  }
  return true;
}

/// Adds the boxes of one pass.
class PassBuilder {
 public:
  PassBuilder(const PackingRequest& request, const Ownership& ownership, ReductionPass& pass)
      : request_(request), ownership_(ownership), pass_(pass), positions_(ownership.positions()) {}

  void build() {
    const auto finds_place = [&](std::size_t number) { return reduction(number).where.has_value(); };
    finds_places_ = std::ranges::any_of(pass_.reductions, finds_place);
    if (finds_places_ && !positions_.ids.empty()) {
      const std::span words(reinterpret_cast<const std::uint32_t*>(positions_.ids.data()),
                            2 * positions_.ids.size());
      pass_.ids = reinterpret_cast<const GlobalId*>(request_.locate(pass_.side, words));
    }
    if (!ownership_.counted_entries().empty())
      pass_.counted_entries = request_.locate(pass_.side, ownership_.counted_entries());
    if (field(0).components() == 0) return;
    for (const CountedBox& owned : ownership_.boxes_of(field(0))) add(owned);
  }

 private:
  const ReductionFields& reduction(std::size_t number) const {
    return request_.call.roles.reductions[number];
  }
  /// Returns the first or the second field of the pass's first reduction.
  const FieldLayout& field(std::size_t which) const {
    const ReductionFields& fields = reduction(pass_.reductions.front());
    return request_.fields[which == 0 ? fields.first : fields.second];
  }

  void add(const CountedBox& owned) {
    const std::array<PerAxis, 2> strides = {field(0).array(owned.patch).strides,
                                            field(1).array(owned.patch).strides};
    // Axes join more often if the positions and components need not be told apart.
    const std::size_t within_element = finds_places_ ? 1 : 0;
    const std::size_t number_bytes = scalar_bytes(pass_.scalar);
    std::vector<ValueAxis> axes = {
        {field(0).element_bytes / number_bytes, {number_bytes, number_bytes, 0, within_element}}};
    std::size_t component_stride = within_element * axes.front().count;
    for (std::size_t axis = component_axis; axis < field_axes; ++axis) {
      axes.push_back({field(0).extents[axis], {strides[0][axis], strides[1][axis], 0, component_stride}});
      component_stride *= field(0).extents[axis];
    }
    Steps first = {};
    std::size_t position_stride = finds_places_ || pass_.counted_entries != nullptr ? 1 : 0;
    for (std::size_t axis = 0; axis < 3; ++axis) {
      axes.push_back({owned.box.count(axis), {strides[0][axis], strides[1][axis], position_stride, 0}});
      first = advanced(first, axes.back().step, static_cast<std::size_t>(owned.box.first[axis]));
      first[position_step] += position_stride * static_cast<std::size_t>(owned.origin[axis]);
      position_stride *= static_cast<std::size_t>(positions_.extents[axis]);
    }
    add_boxes(owned.patch, joined(std::move(axes)), first);
  }

  /// A `ReducedBox` has three axes and a limited size, so this cuts up the values until the parts fit. The
  /// fastest axis gives a box its columns, and the longest other one its rows. If that leaves too few rows to
  /// fill batches, the fastest axis gives both.
  // NOLINTNEXTLINE(misc-no-recursion): each call halves an axis
  void add_boxes(std::size_t patch, std::vector<ValueAxis> axes, const Steps& first) {
    axes.resize(std::max<std::size_t>(axes.size(), 3));
    const std::span others = std::span(axes).subspan(1);
    std::ranges::sort(others, [](const ValueAxis& one, const ValueAxis& other) {
      return std::tie(other.count, one.step) < std::tie(one.count, other.step);
    });
    const bool splits_fastest =
        axes[1].count < std::size_t{4} * batch_rows && axes[0].count > tile_batches * axes[1].count;
    const std::size_t usable = splits_fastest ? 2 : 3;
    const bool has_too_many = usable < axes.size() && axes[usable].count > 1;
    std::size_t values = 1;
    for (const ValueAxis& axis : axes) values *= axis.count;
    if (has_too_many || values > ReducedBox::max_values) {
      ValueAxis& cut = has_too_many ? axes[usable] : *std::ranges::max_element(axes, {}, &ValueAxis::count);
      const std::size_t whole = std::exchange(cut.count, cut.count / 2);
      add_boxes(patch, axes, first);
      const std::size_t done = std::exchange(cut.count, whole - cut.count);
      add_boxes(patch, axes, advanced(first, cut.step, done));
    } else if (splits_fastest) {
      const auto [count, step] = axes[0];
      add_box(patch,
              {{{tile_batches, step}, {count / tile_batches, advanced({}, step, tile_batches)}, axes[1]}},
              count % tile_batches, first);
    } else {
      add_box(patch, {axes[0], axes[1], axes[2]}, 0, first);
    }
  }

  void add_box(std::size_t patch, const std::array<ValueAxis, 3>& axes, std::size_t tail,
               const Steps& first) {
    const auto steps_of = [&](std::size_t what) {
      return BoxSteps{{axes[0].step.at(what), axes[1].step.at(what), axes[2].step.at(what)}};
    };
    const auto narrow = [](std::size_t count) { return static_cast<std::uint32_t>(count); };
    const std::size_t row_groups = divide_up(axes[1].count + (tail == 0 ? 0 : 1), batch_rows);
    ReducedBox& box =
        pass_.boxes.emplace_back(ReducedBox{.first_tile = pass_.tiles,
                                            .batches = narrow(axes[0].count * row_groups * axes[2].count),
                                            .rows = narrow(axes[1].count),
                                            .tail = narrow(tail),
                                            .columns = Divisor::of(narrow(axes[0].count)),
                                            .row_groups = Divisor::of(narrow(row_groups)),
                                            .bytes = {steps_of(0), steps_of(1)},
                                            .offsets = {},
                                            .first_position = first[position_step],
                                            .first_component = first[component_step],
                                            .position = steps_of(position_step),
                                            .component = steps_of(component_step)});
    pass_.tiles += divide_up(box.batches, tile_batches);
    for (std::size_t i = 0; i < pass_.reductions.size(); ++i) {
      const ReductionFields& fields = reduction(pass_.reductions[i]);
      box.offsets[i][0] = request_.fields[fields.first].array(patch).offset + first[0];
      box.offsets[i][1] = request_.fields[fields.second].array(patch).offset + first[1];
    }
  }

  const PackingRequest& request_;
  const Ownership& ownership_;
  ReductionPass& pass_;
  Ownership::Positions positions_;
  bool finds_places_ = false;
};

}  // namespace

std::vector<ReductionPass> passes_of(const PackingRequest& request, const Ownership& ownership) {
  const std::vector<ReductionFields>& reductions = request.call.roles.reductions;
  const std::span<const FieldLayout> fields = request.fields;
  // Reductions of the same field follow each other, so that the later ones find its values in the cache.
  std::vector<std::size_t> order(reductions.size());
  std::iota(order.begin(), order.end(), 0);
  std::ranges::sort(order, {},
                    [&](std::size_t i) { return std::tuple(reductions[i].first, reductions[i].second, i); });

  std::vector<ReductionPass> passes;
  for (const std::size_t number : order) {
    const FieldLayout& field = fields[reductions[number].first];
    const auto can_join = [&](const ReductionPass& pass) {
      const ReductionFields& model = reductions[pass.reductions.front()];
      return pass.reductions.size() < max_reductions_per_pass &&
             have_same_strides(fields[model.first], field) &&
             have_same_strides(fields[model.second], fields[reductions[number].second]);
    };
    auto pass = std::ranges::find_if(passes, can_join);
    // A field without values may be anywhere, so its pass runs where the partials are.
    if (pass == passes.end())
      pass = passes.insert(pass, {field.span_bytes() == 0 ? fields.back().side : field.side, field.scalar});
    pass->reductions.push_back(number);
  }
  for (ReductionPass& pass : passes) PassBuilder(request, ownership, pass).build();
  return passes;
}

}  // namespace twinmem::mpi::detail

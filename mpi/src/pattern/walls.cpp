#include "pattern/walls.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <cmath>
#include <limits>
#include <optional>
#include <string>
#include <type_traits>

namespace twinmem::mpi::detail {
namespace {

using Rule = Boundary::Rule;

bool is_arithmetic(const Boundary& boundary) {
  return boundary.rule() == Rule::Odd || boundary.rule() == Rule::Constant;
}

/// Returns the operand of an `odd` or a `constant` rule.
double operand_of(const Boundary& boundary) {
  return boundary.rule() == Rule::Odd ? 2 * boundary.value() : boundary.value();
}

bool can_hold(Scalar scalar, double number) {
  bool fits = false;
  with_scalar(scalar, [&]<class T>(T /*zero*/) {
    using Limits = std::numeric_limits<T>;
    if constexpr (std::is_integral_v<T>) {
      fits = number == std::trunc(number) && number >= static_cast<double>(Limits::lowest()) &&
             number < std::ldexp(1.0, Limits::digits);
    } else {
      fits = !std::isfinite(number) || std::abs(number) <= Limits::max();
    }
  });
  return fits;
}

/// Returns the reason why the field's elements do not support the rule, or an empty string if they do.
std::string arithmetic_error(const Boundary& boundary, const FieldSpec& field) {
  const bool odd = boundary.rule() == Rule::Odd;
  if (field.scalar == Scalar::Opaque)
    return "needs float, double or integers of 32 or 64 bits; pass a structure of them as components";
  if (odd && (field.scalar == Scalar::UInt32 || field.scalar == Scalar::UInt64))
    return "needs numbers with a sign";
  if (field.complex && boundary.value() != 0)
    return "would change both parts of a complex number; pass each part as a field";
  if (can_hold(field.scalar, operand_of(boundary))) return {};
  return fmt::format("needs the number {}, which {} cannot hold", operand_of(boundary),
                     name_of(field.scalar));
}

/// Describes consecutive indices on one axis whose values are all computed in the same way.
struct Run {
  std::int64_t first;
  std::int64_t end;
  std::int64_t source;
  std::int64_t step = 1;
  bool written = false;
  std::optional<double> constant = {};
  /// The source value is subtracted from each of these operands in turn.
  std::vector<double> reflections = {};
};

/// Describes one axis of a field, with its walls and their rules.
struct WalledAxis {
  Walls walls;
  std::array<Boundary, 2> rules;
  /// `stagger` is 1 if the field is staggered on this axis, and otherwise 0.
  std::int64_t stagger;

  /// Returns 0 for an index beyond the lower wall, 1 for an index beyond the upper wall, and otherwise
  /// nothing.
  std::optional<std::size_t> side_of(std::int64_t index) const {
    if (walls[0] && index < *walls[0]) return 0;
    if (walls[1] && index >= *walls[1] + stagger) return 1;
    return std::nullopt;
  }

  /// Returns how many indices, from `index` in the direction of `step`, lie on the same side of both walls.
  /// The result is at most `max_steps`.
  std::int64_t steps_on_one_side(std::int64_t index, std::int64_t step, std::int64_t max_steps) const {
    for (std::size_t side = 0; side < 2; ++side) {
      if (!walls[side]) continue;
      const std::int64_t first_above = *walls[side] + (side == 1 ? stagger : 0);
      if (step > 0 && index < first_above) max_steps = std::min(max_steps, first_above - index);
      if (step < 0 && index >= first_above) max_steps = std::min(max_steps, index - first_above + 1);
    }
    return max_steps;
  }

  /// Returns the run that starts at `first` and ends no later than `end`, by following its indices back to
  /// their sources. In a thin domain a reflected cell can lie beyond the other wall, and is then followed
  /// further.
  Run trace(std::int64_t first, std::int64_t end) const {
    Run run = {first, end, first};
    while (true) {
      run.end = first + steps_on_one_side(run.source, run.step, run.end - first);
      const std::optional<std::size_t> side = side_of(run.source);
      if (!side) break;
      const Boundary& boundary = rules[*side];
      const std::int64_t wall = *walls[*side];
      if (boundary.rule() == Rule::Keep || (boundary.rule() != Rule::Constant && walls[0] == walls[1])) break;
      run.written = true;
      if (boundary.rule() == Rule::Constant) {
        run.constant = boundary.value();
        break;
      }
      if (boundary.rule() == Rule::Odd) run.reflections.push_back(operand_of(boundary));
      const bool reflects = boundary.rule() != Rule::Nearest;
      run.step = reflects ? -run.step : 0;
      const std::int64_t last_inside = *side == 0 ? wall : wall + stagger - 1;
      run.source = reflects ? (2 * wall) + stagger - 1 - run.source : last_inside;
    }
    std::ranges::reverse(run.reflections);
    return run;
  }

  std::vector<Run> runs(std::int64_t first, std::int64_t end) const {
    std::vector<Run> all;
    for (std::int64_t index = first; index < end; index = all.back().end) {
      Run run = trace(index, end);
      if (!all.empty() && continues(all.back(), run)) {
        all.back().end = run.end;
      } else {
        all.push_back(std::move(run));
      }
    }
    return all;
  }

  static bool continues(const Run& run, const Run& next) {
    return run.written == next.written && run.constant == next.constant &&
           run.reflections == next.reflections && run.step == next.step &&
           next.source == run.source + (run.step * (run.end - run.first));
  }
};

BoxCopy arithmetic_of(const std::optional<double>& constant, std::vector<double> reflections, Scalar scalar) {
  BoxCopy box = {};
  if (constant) {
    box.combine = Combine::Fill;
    with_scalar(scalar, [&]<class T>(T /*zero*/) {
      auto value = static_cast<T>(*constant);
      for (const double operand : reflections) value = reflected(operand, value);
      box.operands.values[0] = static_cast<double>(value);
    });
  } else if (!reflections.empty()) {
    // Only a domain that is thinner than its ghosts has more reflections than axes. Three reflections in a
    // row equal a single reflection.
    for (; reflections.size() > Operands::most;
         reflections.erase(reflections.begin(), reflections.begin() + 2))
      reflections[2] -= reflections[1] - reflections[0];
    box.combine = Combine::Reflect;
    box.operand_count = static_cast<std::uint8_t>(reflections.size());
    std::ranges::copy(reflections, std::begin(box.operands.values));
  }
  return box;
}

WallFill fill_of(const std::array<const Run*, 3>& runs, Scalar scalar) {
  WallFill fill = {};
  std::optional<double> constant;
  std::vector<double> reflections;
  for (std::size_t axis = 0; axis < 3; ++axis) {
    const Run& run = *runs[axis];
    fill.target.first[axis] = run.first;
    fill.target.end[axis] = run.end;
    fill.source[axis] = run.source;
    fill.step[axis] = run.step;
    if (run.constant) {  // A constant overwrites the result of the earlier axes.
      constant = run.constant;
      reflections.clear();
    }
    reflections.insert(reflections.end(), run.reflections.begin(), run.reflections.end());
  }
  fill.arithmetic = arithmetic_of(constant, std::move(reflections), scalar);
  return fill;
}

}  // namespace

void check_boundaries(const FieldSpec& field, FieldName name, std::size_t axes,
                      const std::array<bool, 3>& periodic) {
  const auto fail = [&](auto axis, std::string_view problem) {
    throw Error(fmt::format("twinmem: {}: its boundary on axis {} {}", name, axis, problem));
  };
  constexpr std::string_view no_such_axis = "has no walls to fill, since the plan has no such axis";
  if (field.stray_axis) fail(*field.stray_axis, no_such_axis);
  for (std::size_t axis = 0; axis < 3; ++axis) {
    for (const Boundary& boundary : field.boundaries[axis]) {
      if (boundary.rule() == Rule::Keep) continue;
      if (axis >= axes) fail(axis, no_such_axis);
      if (periodic[axis]) fail(axis, "has no walls to fill, since that axis is periodic");
      if (!is_arithmetic(boundary)) continue;
      if (const std::string problem = arithmetic_error(boundary, field); !problem.empty())
        fail(axis, problem);
    }
  }
}

void check_reflection_count(const std::array<Walls, 3>& walls, const Point& depths, const FieldLayout& field,
                            std::size_t position) {
  constexpr std::size_t max_total_reflections = 65536;
  const auto reflects = [](const Boundary& side) {
    return side.rule() == Rule::Even || side.rule() == Rule::Odd;
  };
  std::size_t total_reflections = 1;
  for (std::size_t axis = 0; axis < 3; ++axis) {
    const auto& [lower, upper] = walls[axis];
    if (!lower || !upper || *lower == *upper || !std::ranges::all_of(field.boundaries[axis], reflects))
      continue;
    const std::int64_t layers = depths[axis];
    const auto reflections = static_cast<std::size_t>(1 + (2 * (layers / (*upper - *lower))));
    total_reflections *= reflections;
    if (reflections <= max_ghost_reach && total_reflections <= max_total_reflections) continue;
    throw Error(fmt::format(
        "twinmem: field {}: on axis {}, {} ghost layers lie beyond walls that are {} cell(s) apart, "
        "and would hold too many reflections of the domain; the limits are {} on an axis and {} in all",
        position, axis, layers, *upper - *lower, max_ghost_reach, max_total_reflections));
  }
}

bool has_arithmetic_rule(const Boundaries& boundaries) {
  return std::ranges::any_of(boundaries,
                             [](const auto& sides) { return std::ranges::any_of(sides, is_arithmetic); });
}

IndexBox WallFill::source_of(const IndexBox& part) const {
  IndexBox read;
  for (std::size_t axis = 0; axis < 3; ++axis) {
    const auto source_at = [&](std::int64_t index) {
      return source[axis] + (step[axis] * (index - target.first[axis]));
    };
    read.first[axis] = std::min(source_at(part.first[axis]), source_at(part.end[axis] - 1));
    read.end[axis] = std::max(source_at(part.first[axis]), source_at(part.end[axis] - 1)) + 1;
  }
  return read;
}

IndexBox WallFill::target_of(const IndexBox& read) const {
  IndexBox part = target;
  for (std::size_t axis = 0; axis < 3; ++axis) {
    if (step[axis] == 0) continue;
    part.first[axis] +=
        step[axis] > 0 ? read.first[axis] - source[axis] : source[axis] - (read.end[axis] - 1);
    part.end[axis] = part.first[axis] + read.end[axis] - read.first[axis];
  }
  return part;
}

std::vector<WallFill> wall_fills(const std::array<Walls, 3>& walls, const IndexBox& with_ghosts,
                                 const FieldLayout& field) {
  if (field.boundaries == Boundaries{}) return {};
  std::array<std::vector<Run>, 3> runs;
  for (std::size_t axis = 0; axis < 3; ++axis) {
    runs[axis] = WalledAxis{walls[axis], field.boundaries[axis], field.staggered[axis] ? 1 : 0}.runs(
        with_ghosts.first[axis], with_ghosts.end[axis]);
  }
  std::vector<WallFill> fills;
  for (const Run& z : runs[2]) {
    for (const Run& y : runs[1]) {
      for (const Run& x : runs[0]) {
        if (x.written || y.written || z.written) fills.push_back(fill_of({&x, &y, &z}, field.scalar));
      }
    }
  }
  return fills;
}

}  // namespace twinmem::mpi::detail

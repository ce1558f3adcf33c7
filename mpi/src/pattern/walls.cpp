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

/// The number that its arithmetic uses.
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

/// Empty if there is none.
std::string arithmetic_problem(const Boundary& boundary, const FieldSpec& field) {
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

/// Neighbouring indices on one axis whose values come about in the same way.
struct Run {
  std::int64_t first;
  std::int64_t end;
  std::int64_t source;
  std::int64_t step = 1;
  bool written = false;
  std::optional<double> constant = {};
  std::vector<double> totals = {};  ///< that the value is subtracted from, in turn
};

/// One axis of a field, between its walls.
struct WalledAxis {
  Walls walls;
  std::array<Boundary, 2> rules;
  std::int64_t extra;

  /// 0 or 1 for an index beyond the lower or the upper wall.
  std::optional<std::size_t> side_of(std::int64_t index) const {
    if (walls[0] && index < *walls[0]) return 0;
    if (walls[1] && index >= *walls[1] + extra) return 1;
    return std::nullopt;
  }

  /// How many steps from `index` stay on its side of both walls, up to `most`.
  std::int64_t steps_on_one_side(std::int64_t index, std::int64_t step, std::int64_t most) const {
    for (std::size_t side = 0; side < 2; ++side) {
      if (!walls[side]) continue;
      const std::int64_t first_above = *walls[side] + (side == 1 ? extra : 0);
      if (step > 0 && index < first_above) most = std::min(most, first_above - index);
      if (step < 0 && index >= first_above) most = std::min(most, index - first_above + 1);
    }
    return most;
  }

  /// Follows the indices from `first` back to their sources, for as many before `end` as go the same way. In
  /// a thin domain a mirror image lies beyond the other wall.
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
      if (boundary.rule() == Rule::Odd) run.totals.push_back(operand_of(boundary));
      const bool mirrors = boundary.rule() != Rule::Nearest;
      run.step = mirrors ? -run.step : 0;
      const std::int64_t last_inside = *side == 0 ? wall : wall + extra - 1;
      run.source = mirrors ? (2 * wall) + extra - 1 - run.source : last_inside;
    }
    std::ranges::reverse(run.totals);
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
    return run.written == next.written && run.constant == next.constant && run.totals == next.totals &&
           run.step == next.step && next.source == run.source + (run.step * (run.end - run.first));
  }
};

BoxCopy arithmetic_of(const std::optional<double>& constant, std::vector<double> totals, Scalar scalar) {
  BoxCopy box = {};
  if (constant) {
    box.combine = Combine::Fill;
    with_scalar(scalar, [&]<class T>(T /*zero*/) {
      auto value = static_cast<T>(*constant);
      for (const double total : totals) value = reflected(total, value);
      box.operands.values[0] = static_cast<double>(value);
    });
  } else if (!totals.empty()) {
    // Only a domain that is thinner than its ghosts has more reflections than axes. Three make one.
    for (; totals.size() > Operands::most; totals.erase(totals.begin(), totals.begin() + 2))
      totals[2] -= totals[1] - totals[0];
    box.combine = Combine::Reflect;
    box.operand_count = static_cast<std::uint8_t>(totals.size());
    std::ranges::copy(totals, std::begin(box.operands.values));
  }
  return box;
}

WallFill fill_of(const std::array<const Run*, 3>& runs, Scalar scalar) {
  WallFill fill = {};
  std::optional<double> constant;
  std::vector<double> totals;
  for (std::size_t axis = 0; axis < 3; ++axis) {
    const Run& run = *runs[axis];
    fill.target.first[axis] = run.first;
    fill.target.end[axis] = run.end;
    fill.source[axis] = run.source;
    fill.step[axis] = run.step;
    if (run.constant) {  // it overwrites what the earlier axes gave
      constant = run.constant;
      totals.clear();
    }
    totals.insert(totals.end(), run.totals.begin(), run.totals.end());
  }
  fill.arithmetic = arithmetic_of(constant, std::move(totals), scalar);
  return fill;
}

}  // namespace

void check_boundaries(const FieldSpec& field, std::size_t position, std::size_t axes,
                      const std::array<bool, 3>& periodic) {
  const auto refuse = [&](auto axis, std::string_view problem) {
    throw Error(fmt::format("twinmem: field {}: its boundary on axis {} {}", position, axis, problem));
  };
  constexpr std::string_view no_such_axis = "has no walls to fill, since the plan has no such axis";
  if (field.stray_axis) refuse(*field.stray_axis, no_such_axis);
  for (std::size_t axis = 0; axis < 3; ++axis) {
    for (const Boundary& boundary : field.boundaries[axis]) {
      if (boundary.rule() == Rule::Keep) continue;
      if (axis >= axes) refuse(axis, no_such_axis);
      if (periodic[axis]) refuse(axis, "has no walls to fill, since that axis is periodic");
      if (!is_arithmetic(boundary)) continue;
      if (const std::string problem = arithmetic_problem(boundary, field); !problem.empty())
        refuse(axis, problem);
    }
  }
}

void refuse_too_many_images(const std::array<Walls, 3>& walls, const std::array<int, 3>& ghost, int depth,
                            const FieldLayout& field, std::size_t position) {
  constexpr std::size_t most_in_all = 65536;
  const auto mirrors = [](const Boundary& side) {
    return side.rule() == Rule::Even || side.rule() == Rule::Odd;
  };
  std::size_t in_all = 1;
  for (std::size_t axis = 0; axis < 3; ++axis) {
    const auto& [lower, upper] = walls[axis];
    if (!lower || !upper || *lower == *upper || !std::ranges::all_of(field.boundaries[axis], mirrors))
      continue;
    const int layers = std::min(ghost[axis], depth);
    const auto images = static_cast<std::size_t>(1 + (2 * (layers / (*upper - *lower))));
    in_all *= images;
    if (images <= max_reach && in_all <= most_in_all) continue;
    throw Error(fmt::format(
        "twinmem: field {}: on axis {}, {} ghost layers lie beyond walls that are {} cell(s) apart, "
        "and would hold too many mirror images; the limits are {} on an axis and {} in all",
        position, axis, layers, *upper - *lower, max_reach, most_in_all));
  }
}

bool computes(const Boundaries& boundaries) {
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

std::vector<WallFill> wall_fills(const std::array<Walls, 3>& walls, const IndexBox& reach,
                                 const FieldLayout& field) {
  if (field.boundaries == Boundaries{}) return {};
  std::array<std::vector<Run>, 3> runs;
  for (std::size_t axis = 0; axis < 3; ++axis) {
    runs[axis] = WalledAxis{walls[axis], field.boundaries[axis], field.staggered[axis] ? 1 : 0}.runs(
        reach.first[axis], reach.end[axis]);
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

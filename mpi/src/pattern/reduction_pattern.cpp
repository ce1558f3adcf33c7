#include "pattern/reduction_pattern.hpp"

#include <fmt/core.h>

#include <algorithm>

#include "pattern/array_overlap.hpp"
#include "pattern/field_passes.hpp"

namespace twinmem::mpi::detail {
namespace {

std::string_view name_of_reduction(ReductionKind kind) {
  constexpr std::array<std::string_view, 4> names = {"sum", "dot product", "minimum", "maximum"};
  return names.at(static_cast<std::size_t>(kind));
}

void require_real_numbers(const FieldLayout& field, FieldName name, ReductionKind kind) {
  require_operation({Operation::ReverseSum, 0}, name_of_reduction(kind), field, fmt::format("{}", name));
  if (!field.complex) return;
  throw Error(
      fmt::format("twinmem: {}: a {} is one real number, but the elements are complex; pass their real and "
                  "imaginary parts as fields of real numbers, or as two components",
                  name, name_of_reduction(kind)));
}

}  // namespace

FieldLayout ReductionPattern::layout(const FieldSpec& field, std::size_t position, const Call& call) const {
  return position < call.roles.inputs ? halos_->layout(field, position, call)
                                      : allreduce_.layout(field, position, call);
}

void ReductionPattern::check_fields(const Call& call, std::span<const FieldLayout> fields,
                                    std::span<void* const> bases) const {
  require_separate_outputs(call.roles, fields, bases);
  if (!ownership_->has_arrays()) return;
  for (std::size_t number = 0; const ReductionFields& reduction : call.roles.reductions) {
    const FieldLayout& first = fields[reduction.first];
    const FieldLayout& second = fields[reduction.second];
    require_real_numbers(first, call.roles.name_of(reduction.first), reduction.kind);
    require_real_numbers(second, call.roles.name_of(reduction.second), reduction.kind);
    require_same_values(first, {number, "the first field of reduction"}, second,
                        {std::nullopt, "the second"});
    if ((first.side != second.side || first.is_mapped != second.is_mapped) && first.span_bytes() != 0) {
      throw Error(fmt::format(
          "twinmem: reduction {}: one field of the dot product is on the host, and the other on the device",
          number));
    }
    ownership_->check(first, call.roles.name_of(reduction.first), reduction.where.has_value());
    ++number;
  }
}

std::string ReductionPattern::signature(const Call& call, std::span<const FieldLayout> /*fields*/) const {
  std::string text = fmt::format("stage {}\n{} reduction(s)\n", call.depth, call.roles.reductions.size());
  for (std::size_t number = 0; const ReductionFields& reduction : call.roles.reductions) {
    text += fmt::format("reduction {} as a {}{}\n", number++, name_of_reduction(reduction.kind),
                        reduction.where ? " with its place" : "");
  }
  return text;
}

std::string ReductionPattern::types_signature(const Call& call, std::span<const FieldLayout> fields) const {
  if (!ownership_->has_arrays()) return {};
  std::string text;
  for (std::size_t number = 0; const ReductionFields& reduction : call.roles.reductions)
    text += describe(fields[reduction.first], {number++, "reduction"});
  return text;
}

PackingList ReductionPattern::packing_list(const PackingRequest& request) {
  const auto stage = static_cast<std::size_t>(request.call.depth);
  const std::size_t bytes = request.fields.back().span_bytes();
  PackingList list;
  for (const int rank : peers()) {
    list.out.push_back({allreduce_.sends_to(rank, stage) ? bytes : 0, {}});
    list.in.push_back({allreduce_.receives_from(rank, stage) ? bytes : 0, {}});
  }
  const auto [x, y, z] = ownership_->positions().extents;
  list.reduction_stage = {stage == 0 ? passes_of(request, *ownership_) : std::vector<ReductionPass>(),
                          stage + 1 == allreduce_.stage_count(),
                          {x, y}};
  list.host_reads_kernels_results = true;
  return list;
}

}  // namespace twinmem::mpi::detail

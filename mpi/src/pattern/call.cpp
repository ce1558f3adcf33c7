#include "pattern/call.hpp"

#include <fmt/core.h>

namespace twinmem::mpi::detail {
namespace {

std::string_view operation_name(Operation operation) {
  constexpr std::array<std::string_view, 5> names = {"Forward", "ReverseSum", "ReverseMin", "ReverseMax",
                                                     "SharedSum"};
  return names.at(static_cast<std::size_t>(operation));
}

}  // namespace

FieldName FieldRoles::name_of(std::size_t position) const {
  for (std::size_t i = 0; i < reductions.size(); ++i) {
    if (position == reductions[i].first) return {i, "the field of reduction"};
    if (position == reductions[i].second) return {i, "the second field of reduction"};
    if (position == reductions[i].where) return {i, "the FieldIndex of reduction"};
  }
  if (!reductions.empty()) return {std::nullopt, "the array of results"};
  if (inputs == 0) return {position};
  return position < inputs ? FieldName{position, "source"} : FieldName{position - inputs, "target"};
}

Combine Call::combine() const {
  if (operation == Operation::Forward) return Combine::Replace;
  if (operation == Operation::ReverseMin) return Combine::Min;
  return operation == Operation::ReverseMax ? Combine::Max : Combine::Sum;
}

void require_operation(const Call& call, std::string_view name, const FieldLayout& field,
                       std::string_view subject) {
  if (call.combine() == Combine::Replace) return;
  if (field.scalar == Scalar::Opaque) {
    throw Error(
        fmt::format("twinmem: {}: elements of {} bytes ({}) have no {}; only float, double and integers "
                    "of 32 or 64 bits can be reduced; pass a structure of them as components",
                    subject, field.element_bytes, type_of(field), name));
  }
  if (field.complex && call.combine() != Combine::Sum) {
    throw Error(
        fmt::format("twinmem: {}: complex numbers have no {}, since they have no order; to compare "
                    "their parts, pass those as real numbers",
                    subject, name));
  }
}

std::string describe(const Call& call, std::span<const FieldLayout> fields) {
  std::string text = fmt::format("the operation {}\ndepth {}\nthe axes ({}, {}, {})\n{} field(s)\n",
                                 operation_name(call.operation), call.depth, call.axes[0], call.axes[1],
                                 call.axes[2], fields.size());
  for (std::size_t i = 0; i < fields.size(); ++i) {
    require_operation(call, operation_name(call.operation), fields[i], fmt::format("field {}", i));
    text += describe(fields[i], {i});
  }
  return text;
}

}  // namespace twinmem::mpi::detail

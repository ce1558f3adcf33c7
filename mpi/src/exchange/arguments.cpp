#include "exchange/arguments.hpp"
#include "services/warnings.hpp"

#include <fmt/core.h>

#include <algorithm>

namespace twinmem::mpi::detail {

namespace {

Operand operand_of(const void* data, const FieldLayout& layout, std::size_t position) {
  try {
    return operand_at("an exchange", data, layout.span_bytes());
  } catch (const InvalidPointer& error) {
    throw InvalidPointer(fmt::format(
        "{} (field {} should hold {} x {} x {} values with ghosts, of {} component(s))", error.what(),
        position, layout.extents[0], layout.extents[1], layout.extents[2], layout.extents[component_axis]));
  }
}

void require_arithmetic(const FieldLayout& layout, const void* data, std::size_t position) {
  const std::size_t bytes = scalar_bytes(layout.scalar);
  if (bytes == 0) {
    throw Error(
        fmt::format("twinmem: field {}: only float, double and integers of 32 or 64 bits can be reduced; "
                    "pass a structure of them as components",
                    position));
  }
  if (address_of(data) % bytes != 0 ||
      std::ranges::any_of(layout.strides, [&](auto stride) { return stride % bytes != 0; })) {
    throw Error(fmt::format("twinmem: field {}: its address and pitch must be multiples of {} bytes",
                            position, bytes));
  }
}

}  // namespace

void require_field_count(std::size_t count) {
  constexpr std::size_t max_fields = 400;  // leaves room among a launch's bases for a node's other ranks
  if (count > max_fields) {
    throw Error(fmt::format("twinmem: an exchange takes at most {} fields, not {}; use components",
                            max_fields, count));
  }
}

void Arguments::fill(std::span<const Field> given, const ExchangeOptions& options, const Pattern& pattern,
                     int device) {
  stream = resolve_uncaptured(options.stream, "an exchange");
  call = pattern.call(options);
  require_field_count(given.size());
  layouts.clear();
  fields.clear();
  for (const Field& field : given) {
    const std::size_t position = layouts.size();
    FieldLayout& layout = layouts.emplace_back(pattern.layout(field.spec(), position));
    const Operand& operand = fields.emplace_back(operand_of(field.spec().data, layout, position));
    layout.side = operand.side;
    if (call.operation != Operation::Forward) require_arithmetic(layout, operand.data, position);
    if (operand.side == Side::Host) continue;
    if ((!on_every_device(operand) && operand.device != device) || (stream && device_of(stream) != device)) {
      throw Error(fmt::format("twinmem: field {} or the stream is not on device {}, where the plan was made",
                              position, device));
    }
  }
}

bool Arguments::any_on(Side side) const { return std::ranges::count(layouts, side, &FieldLayout::side) != 0; }

std::string Arguments::terms(Pattern& pattern) const {
  std::string text = pattern.terms(call, layouts);
  if (const std::optional<std::string> warning = pattern.take_warning()) warn(*warning);
  return text;
}

}  // namespace twinmem::mpi::detail

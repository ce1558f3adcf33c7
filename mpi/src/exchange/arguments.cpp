#include "exchange/arguments.hpp"

#include <fmt/core.h>

#include <algorithm>

#include <twinmem/mpi/binding.hpp>

#include "core/runtime.hpp"
#include "pattern/walls.hpp"

namespace twinmem::mpi::detail {

namespace {

Operand operand_of(const void* data, const FieldLayout& layout, std::size_t position, std::size_t patch) {
  const ArrayLayout array = layout.array(patch);
  try {
    return runtime().lookup.operand("an exchange", data, array.span_bytes(layout.element_bytes));
  } catch (const InvalidPointer& error) {
    throw InvalidPointer(fmt::format(
        "{} (field {} should hold {} x {} x {} values with ghosts, of {} component(s){})", error.what(),
        position, array.extents[0], array.extents[1], array.extents[2], components_of(layout),
        layout.arrays.empty() ? "" : fmt::format(", for patch {}", patch)));
  }
}

void require_arithmetic(const FieldLayout& layout, const void* data, std::size_t position,
                        std::size_t patch) {
  const std::size_t bytes = scalar_bytes(layout.scalar);
  if (bytes == 0) return;  // `Pattern::signature` refuses such elements, and names the operation.
  if (address_of(data) % bytes != 0 ||
      std::ranges::any_of(layout.array(patch).strides, [&](auto stride) { return stride % bytes != 0; })) {
    throw Error(fmt::format("twinmem: field {}: its address and pitch must be multiples of {} bytes",
                            position, bytes));
  }
}

}  // namespace

void require_field_count(std::size_t count) {
  constexpr std::size_t max_fields = 400;  // This leaves room in a launch's addresses for the peers' buffers.
  if (count > max_fields) {
    throw Error(fmt::format("twinmem: an exchange takes at most {} fields, not {}; use components",
                            max_fields, count));
  }
}

void Arguments::fill(std::span<const Field> given, const ExchangeOptions& options, const Pattern& pattern,
                     int device) {
  if (!given.empty() && given.front().spec().refusal) std::rethrow_exception(given.front().spec().refusal);
  stream = runtime().streams.resolve_uncaptured(options.stream, "an exchange");
  call = pattern.call(options);
  require_field_count(given.size());
  layouts.clear();
  bases.clear();
  arrays.clear();
  all_from_twinmem = true;
  for (const Field& field : given) {
    layouts.push_back(pattern.layout(field.spec(), layouts.size(), call));
    if (field.spec().read_only && layouts.size() > call.roles.inputs) {
      throw Error(fmt::format("twinmem: {} has const elements, but the call writes it",
                              call.roles.name_of(layouts.size() - 1)));
    }
    locate_arrays(field.spec(), device);
  }
}

bool Arguments::reuse(const ExchangeOptions& options, int device) {
  // Other memory can be freed, and its addresses reused on the other side, without twinmem knowing.
  if (!all_from_twinmem || !blocks_are_unchanged(arrays)) return false;
  stream = runtime().streams.resolve_uncaptured(options.stream, "an exchange");
  return !stream || runtime().streams.device_of(stream) == device;
}

/// Adds the arrays of the last field, and completes that field's layout.
void Arguments::locate_arrays(const FieldSpec& field, int device) {
  FieldLayout& layout = layouts.back();
  const std::size_t position = layouts.size() - 1;
  const std::span<void* const> addresses =
      field.patches ? std::span(field.patches->data) : std::span(&field.data, 1);
  const bool arithmetic = call.operation != Operation::Forward || has_arithmetic_rule(layout.boundaries);
  void*& base = bases.emplace_back(nullptr);
  for (std::size_t patch = 0; patch < addresses.size(); ++patch) {
    const Operand& array = arrays.emplace_back(operand_of(addresses[patch], layout, position, patch));
    if (arithmetic) require_arithmetic(layout, array.data, position, patch);
    if (std::ranges::count(layout.array(patch).extents, 0U) != 0) continue;
    if (base != nullptr && array.side != layout.side) {
      throw Error(
          fmt::format("twinmem: field {} has arrays on both the host and the device, as patch {} shows",
                      position, patch));
    }
    layout.side = array.side;
    all_from_twinmem = all_from_twinmem && array.block;
    if (base == nullptr || address_of(array.data) < address_of(base)) base = array.data;
    if (array.side == Side::Host) continue;
    if ((!array.on_every_device() && array.device != device) ||
        (stream && runtime().streams.device_of(stream) != device)) {
      throw Error(fmt::format("twinmem: field {} or the stream is not on device {}, where the plan was made",
                              position, device));
    }
  }
  for (std::size_t patch = 0; patch < layout.arrays.size(); ++patch)
    layout.arrays[patch].offset = address_of(addresses[patch]) - address_of(base);
}

bool Arguments::any_on(Side side) const { return std::ranges::count(layouts, side, &FieldLayout::side) != 0; }

FieldStorage Arguments::storage() const {
  FieldStorage storage = {any_on(Side::Host)};
  for (const FieldLayout& layout : layouts) storage.orders.push_back(layout.order());
  return storage;
}

std::string Arguments::signature(const Pattern& pattern) const { return pattern.signature(call, layouts); }

}  // namespace twinmem::mpi::detail

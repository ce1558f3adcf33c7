#include "exchange/arguments.hpp"

#include <fmt/core.h>

#include <algorithm>

#include <twinmem/mpi/binding.hpp>

#include "core/runtime.hpp"
#include "pattern/walls.hpp"

namespace twinmem::mpi::detail {

namespace {

Operand operand_of(const void* data, const FieldLayout& layout, FieldName name, std::size_t patch) {
  const ArrayLayout array = layout.array(patch);
  try {
    return runtime().lookup.operand("an exchange", data, array.span_bytes(layout.element_bytes));
  } catch (const InvalidPointer& error) {
    throw InvalidPointer(
        fmt::format("{} ({} should hold {} x {} x {} values with ghosts, of {} component(s){})", error.what(),
                    name, array.extents[0], array.extents[1], array.extents[2], components_of(layout),
                    layout.arrays.empty() ? "" : fmt::format(", for patch {}", patch)));
  }
}

void require_arithmetic(const FieldLayout& layout, const void* data, FieldName name, std::size_t patch) {
  const std::size_t bytes = scalar_bytes(layout.scalar);
  if (bytes == 0) return;  // `Pattern::signature` refuses such elements, and names the operation.
  if (address_of(data) % bytes != 0 ||
      std::ranges::any_of(layout.array(patch).strides, [&](auto stride) { return stride % bytes != 0; })) {
    throw Error(fmt::format("twinmem: {}: its address and pitch must be multiples of {} bytes", name, bytes));
  }
}

}  // namespace

void require_field_count(std::size_t count) {
  if (count > max_fields) {
    throw Error(fmt::format("twinmem: an exchange takes at most {} fields, not {}; use components",
                            max_fields, count));
  }
}

void throw_if_refused(const Field& field) {
  if (field.spec().refusal) std::rethrow_exception(field.spec().refusal);
}

bool is_same_field(const FieldSpec& known, const Field& given) {
  const FieldSpec& spec = given.spec();
  if (known.patches == spec.patches || !known.patches || !spec.patches) return known == spec;
  FieldSpec with_known_list = spec;
  with_known_list.patches = known.patches;
  return known == with_known_list && *known.patches == *spec.patches;
}

void Arguments::fill(const FieldList& given, const ExchangeOptions& options, const Pattern& pattern,
                     int device) {
  if (!given.fields.empty()) throw_if_refused(given.fields.front());
  stream = runtime().streams.resolve_uncaptured(options.stream, "an exchange");
  call = pattern.call(options);
  call.roles = given.roles;
  require_field_count(given.fields.size());
  layouts.clear();
  bases.clear();
  arrays.clear();
  input_arrays = 0;
  own_memory = given.own_memory;
  all_from_twinmem = true;
  for (std::size_t position = 0; position < given.fields.size(); ++position) {
    const FieldSpec& field = given.fields[position].spec();
    if (field.read_only && position >= call.roles.inputs) {
      throw Error(fmt::format("twinmem: {} has const elements, but the call writes it",
                              call.roles.name_of(position)));
    }
    layouts.push_back(pattern.layout(field, position, call));
    locate_arrays(field, device);
    if (position < call.roles.inputs) input_arrays = arrays.size();
  }
  for (Operand& array : std::span(arrays).first(input_arrays)) array.is_input = true;
  if (call.roles.inputs != 0) prefer_device();
}

/// If a call has fields on the device, and all its others are pinned or empty, kernels do all of its work.
/// The host then copies nothing, and the transports between devices stay open to the call.
void Arguments::prefer_device() {
  if (!any_on(Side::Device)) return;
  for (auto array = arrays.begin(); const FieldLayout& layout : layouts) {
    for (std::size_t patch = 0; patch < layout.array_count(); ++patch, ++array) {
      if (layout.side == Side::Device) continue;
      // If a reduction's partials have been put on the host, the host merges them.
      if (own_memory && array->data == own_memory->data()) return;
      const std::size_t bytes = layout.array(patch).span_bytes(layout.element_bytes);
      if (bytes == 0 || array->host_memory == HostMemory::Pinned) continue;
      if (array->host_memory == HostMemory::Pageable ||
          !runtime().backend->memory().is_mapped(array->data, bytes))
        return;
      all_from_twinmem = false;  // The program has pinned the array, and may unpin it before the next call.
    }
  }
  for (FieldLayout& layout : layouts) {
    layout.is_mapped = layout.side == Side::Host && layout.span_bytes() != 0;
    layout.side = Side::Device;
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
  const FieldName name = call.roles.name_of(layouts.size() - 1);
  // A field with no arrays at all counts as one empty array.
  const std::span<void* const> addresses =
      layout.arrays.empty() ? std::span(&field.data, 1) : std::span(field.patches->data);
  const bool arithmetic = call.operation != Operation::Forward || has_arithmetic_rule(layout.boundaries);
  void*& base = bases.emplace_back(nullptr);
  for (std::size_t patch = 0; patch < addresses.size(); ++patch) {
    const Operand& array = arrays.emplace_back(operand_of(addresses[patch], layout, name, patch));
    if (arithmetic) require_arithmetic(layout, array.data, name, patch);
    if (std::ranges::count(layout.array(patch).extents, 0U) != 0) continue;
    if (base != nullptr && array.side != layout.side) {
      throw Error(fmt::format("twinmem: {} has arrays on both the host and the device, as patch {} shows",
                              name, patch));
    }
    layout.side = array.side;
    all_from_twinmem = all_from_twinmem && array.block;
    if (base == nullptr || address_of(array.data) < address_of(base)) base = array.data;
    if (array.side == Side::Host) continue;
    if ((!array.on_every_device() && array.device != device) ||
        (stream && runtime().streams.device_of(stream) != device)) {
      throw Error(fmt::format("twinmem: {} or the stream is not on device {}, where the plan was made", name,
                              device));
    }
  }
  for (std::size_t patch = 0; patch < layout.arrays.size(); ++patch)
    layout.arrays[patch].offset = address_of(addresses[patch]) - address_of(base);
}

std::bitset<max_fields> Arguments::on_device() const {
  std::bitset<max_fields> bits;
  for (std::size_t i = 0; i < layouts.size(); ++i) bits[i] = layouts[i].side == Side::Device;
  return bits;
}

bool Arguments::any_on(Side side) const { return std::ranges::count(layouts, side, &FieldLayout::side) != 0; }

FieldStorage Arguments::storage() const {
  FieldStorage storage = {any_on(Side::Host)};
  for (const FieldLayout& layout : layouts) storage.orders.push_back(layout.order());
  return storage;
}

std::string Arguments::signature(const Pattern& pattern) const { return pattern.signature(call, layouts); }

}  // namespace twinmem::mpi::detail

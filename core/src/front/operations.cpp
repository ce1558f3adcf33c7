// Implements `copy`, `fill` and `first_difference`, on whichever side an address lies.
#include <fmt/core.h>

#include <algorithm>
#include <cstring>

#include <twinmem/typed.hpp>

#include "base/box_operations.hpp"
#include "base/protection_bypass.hpp"
#include "front/host_call.hpp"
#include "front/runtime.hpp"
#include "front/scoped_access.hpp"

namespace twinmem::detail {
namespace {

Operand copy_operand(const void* ptr, std::size_t bytes) {
  Operand operand = runtime().lookup.operand("copy", ptr, bytes);
  if (operand.in_system_memory()) operand.side = Side::Host;
  operand.is_dense = true;
  return operand;
}

void require_replayable(std::string_view operation, const Operand& operand, std::size_t bytes,
                        NativeStream stream) {
  Runtime& runtime = detail::runtime();
  const auto pinned = [&](const void* address) {
    return runtime.backend->memory().locate(address).type != MemoryType::Pageable;
  };
  if (operand.side == Side::Host && !(pinned(operand.data) && pinned(operand.data + bytes - 1))) {
    runtime.streams.refuse_capture(
        stream, fmt::format("{} between the device and host memory that is not pinned", operation));
  }
  if (operand.side == Side::Device && operand.device != runtime.streams.device_of({.native = stream}))
    runtime.streams.refuse_capture(stream, fmt::format("{} on another device", operation));
}

/// Throws unless host work can be captured. Only a `Graph` can keep such work alive for its launches, and the
/// memory that the work uses must outlive the capture.
void require_graph(std::string_view operation, NativeStream stream,
                   std::initializer_list<const Operand*> used) {
  Recording* const recording = Recording::current();
  if (recording == nullptr) return runtime().streams.refuse_capture(stream, operation);
  for (const Operand* const operand : used) {
    recording->refuse_local(operation, operand->data);
    if (!operand->block) recording->note_unknown_memory();
  }
}

/// Returns true if a copy goes between the two sides of the same bytes, and so leaves both current. An
/// attached member needs a different value on each side, so a copy over one counts as a write.
bool is_sync(const Operand& target, const Operand& source) {
  return target.block && target.block.record == source.block.record && target.range == source.range &&
         !runtime().member_table.any_in(target.block_range());
}

void submit_copy(Runtime& runtime, const Operand& target, const Operand& source, std::size_t bytes,
                 const StreamRef& stream) {
  const Copy copy = {target.data, source.data, bytes};
  const bool on_host = target.side == Side::Host && source.side == Side::Host;
  if (stream.captured) {
    if (!on_host) return runtime.copier.memcpy_async(copy, stream.native);
    return enqueue_in_graph(*Recording::current(), stream.native,
                            [copy] { std::memcpy(copy.to, copy.from, copy.bytes); });
  }
  const TraceSpan span(runtime.timeline.get(), "copy", {}, bytes, stream);
  if (on_host) {
    std::memcpy(copy.to, copy.from, bytes);
  } else if (target.side == source.side) {
    runtime.copier.run_on_device(target.device, stream,
                                 [&](NativeStream native) { runtime.copier.memcpy_async(copy, native); });
  } else {
    const Operand& host = target.side == Side::Host ? target : source;
    const Operand& device = target.side == Side::Host ? source : target;
    // A copy of pageable memory blocks even with a stream, so it must report the stream's failures.
    if (stream && runtime.streams.failures().any_pending() &&
        runtime.copier.is_pageable(host.host_memory, host.data)) {
      runtime.streams.wait_for_results(stream);
    }
    runtime.copier.copy({target.side, host.host_memory, device.device}, {&copy, 1}, stream);
  }
}

/// Calls `submit_copy`, and adds the copy to the report.
void submit_measured_copy(Runtime& runtime, const Operand& target, const Operand& source, std::size_t bytes,
                          const StreamRef& stream) {
  CopyMeter& meter = runtime.diagnostics.sinks().copy_meter;
  const Operand& host = target.side == Side::Host ? target : source;
  const Operand& named = target.block && (target.side == Side::Device || !source.block) ? target : source;
  const std::string label = named.block ? runtime.blocks.queries().label_of(named.block) : "";
  CopyDescription copy = {{label, current_site}, CopyDirection::OnHost, CopyForm::Plain, false, bytes};
  if (runtime.backend->traits().discrete && target.side != source.side) {
    copy.direction = direction_to(target.side);
    copy.pageable = runtime.copier.is_pageable(host.host_memory, host.data);
    copy.batchable = host.data;
  } else if (runtime.backend->traits().discrete && target.side == Side::Device) {
    copy.direction = CopyDirection::OnDevice;
  }
  if (stream.captured) {
    submit_copy(runtime, target, source, bytes, stream);
    return meter.add_at_each_launch(copy);
  }
  if (copy.direction == CopyDirection::ToDevice) {
    const Copy upload = {target.data, source.data, bytes};
    meter.before_upload(label, upload, bytes, {Side::Device, host.host_memory, target.device}, stream,
                        [&] { return std::vector{upload}; });
  }
  const auto measured = meter.begin(copy, stream);
  submit_copy(runtime, target, source, bytes, stream);
  measured->submitted();
}

void submit_fill(Runtime& runtime, const Operand& target, std::size_t bytes,
                 std::span<const std::byte> pattern, const StreamRef& stream) {
  const auto fill_on_device = [&](NativeStream native) {
    runtime.backend->launches().fill(target.data, bytes, pattern, native);
  };
  if (stream.captured) {
    if (target.side == Side::Device) return fill_on_device(stream.native);
    return enqueue_in_graph(*Recording::current(), stream.native,
                            [to = target.data, bytes, value = std::vector(pattern.begin(), pattern.end())] {
                              fill_on_host(to, bytes, value);
                            });
  }
  const TraceSpan span(runtime.timeline.get(), "fill", {}, bytes, stream);
  if (target.side == Side::Host) return fill_on_host(target.data, bytes, pattern);
  runtime.copier.run_on_device(target.device, stream, fill_on_device);
}

/// Gives the address of the block's mirror, and keeps the mirror from eviction. It copies no stale bytes.
AccessGuard read_mirror_as_is(const Runtime& runtime, const BlockView& block) {
  const LockedBlock locked(block);
  if (locked.block.device == nullptr)
    throw InvalidPointer(
        fmt::format("twinmem: {} has no mirror now", runtime.blocks.queries().describe(block)));
  if (block.placement.mirror != Mirror::Evictable) return AccessGuard(locked.block.device);
  return TrackedAccesses::open(locked, Side::Device, locked.whole(), Access::Read, {});
}

}  // namespace

void require_extents_fit(const Box& box, std::size_t elements) {
  if (checked_product(checked_product(box.extents[0], box.extents[1]), box.extents[2]) <= elements) return;
  throw InvalidPointer(
      fmt::format("twinmem: sync of a box: its extents, {} x {} x {}, are more than its array's {} elements",
                  box.extents[0], box.extents[1], box.extents[2], elements));
}

void copy_bytes(void* to, const void* from, std::size_t bytes, Stream stream, CallSite site) {
  if (bytes == 0) return;
  Runtime& runtime = detail::runtime();
  const CallSiteScope call_site(runtime.diagnostics, site);
  Operand target = copy_operand(to, bytes);
  Operand source = copy_operand(from, bytes);
  // A copy onto itself is allowed, since a block's two sides may have one address without the program
  // knowing.
  if (to != from && address_of(to) < address_of(from) + bytes && address_of(from) < address_of(to) + bytes) {
    throw InvalidPointer(
        fmt::format("twinmem: copy of {}: {} and {} overlap", format_bytes(bytes), to, from));
  }
  StreamRef on = runtime.streams.resolve_capturable(stream, "copy");
  const bool on_host = target.side == Side::Host && source.side == Side::Host;
  if (!on.captured && (!on || on_host)) runtime.streams.wait_for_results(std::exchange(on, {}));
  if (to == from) return;
  if (on.captured && on_host) {
    require_graph("a copy within the host", on.native, {&target, &source});
  } else if (on.captured) {
    require_replayable("copy", target, bytes, on.native);
    require_replayable("copy", source, bytes, on.native);
  }

  source.is_sync_source = target.is_sync_destination = is_sync(target, source);
  const ScopedAccess reading("copy", source, Access::Read, on);
  const ScopedAccess writing("copy", target, Access::Write, on);
  const ProtectionBypass declared;
  (runtime.diagnostics.on() ? submit_measured_copy : submit_copy)(runtime, target, source, bytes, on);
  writing.commit();
}

void fill_bytes(void* to, std::size_t bytes, std::span<const std::byte> pattern, Stream stream,
                CallSite site) {
  if (bytes == 0) return;
  Runtime& runtime = detail::runtime();
  const CallSiteScope call_site(runtime.diagnostics, site);
  Operand target = runtime.lookup.operand("fill", to, bytes);
  target.is_dense = true;
  StreamRef on = runtime.streams.resolve_capturable(stream, "fill");
  if (!on.captured) {
    if (!on || target.side == Side::Host) runtime.streams.wait_for_results(std::exchange(on, {}));
  } else if (target.side == Side::Host) {
    require_graph("a fill of host memory", on.native, {&target});
  } else {
    require_replayable("fill", target, bytes, on.native);
  }
  const ScopedAccess writing("fill", target, Access::Write, on);
  submit_fill(runtime, target, bytes, pattern, on);
  writing.commit();
}

std::optional<std::size_t> first_different_byte(const void* ptr, std::size_t bytes) {
  if (bytes == 0) return std::nullopt;
  Runtime& runtime = detail::runtime();
  const auto [block, range] = runtime.lookup.mirrored_range("first_difference", ptr, bytes);
  runtime.streams.wait_for_results({});
  if (block.one_address()) return std::nullopt;
  const AccessGuard reading = read_mirror_as_is(runtime, block);
  const auto* const mirror = static_cast<const std::byte*>(reading.data());

  const ProtectionBypass bypass;
  constexpr std::size_t chunk = 8 * mib;
  const int device = block.placement.device_id;
  ScratchMemory buffer = runtime.scratch.pinned(std::min(bytes, chunk), device);
  std::optional<std::size_t> found;
  for (std::size_t done = 0; done < bytes && !found; done += chunk) {
    const Copy copy = {buffer.data(), mirror + range.begin + done, std::min(chunk, bytes - done)};
    runtime.copier.copy({Side::Host, HostMemory::Pinned, device}, {&copy, 1}, {});
    const Range compared = {range.begin + done, range.begin + done + copy.bytes};
    for (const Range& part : runtime.member_table.without_members(block, {&compared, 1})) {
      const std::byte* const host = block.host + part.begin;
      const std::byte* const fetched = buffer.data() + (part.begin - compared.begin);
      if (std::memcmp(host, fetched, part.size()) == 0) continue;
      found = static_cast<std::size_t>(std::mismatch(host, host + part.size(), fetched).first - block.host) -
              range.begin;
      break;
    }
  }
  buffer.release_idle();
  return found;
}

}  // namespace twinmem::detail

// Copy, fill and compare, on whichever side an address names.
#include <fmt/core.h>

#include <algorithm>
#include <cstring>

#include <twinmem/typed.hpp>

#include "base/box_operations.hpp"
#include "base/permit.hpp"
#include "front/host_call.hpp"
#include "front/runtime.hpp"

namespace twinmem::detail {
namespace {

Operand end_of_copy(const void* ptr, std::size_t bytes) {
  Operand operand = runtime().mirrors.operand("copy", ptr, bytes);
  if (operand.in_system_memory()) operand.side = Side::Host;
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

/// Only a `Graph` can keep host work alive for its launches, and the memory that it uses must outlive the
/// capture.
void require_graph(std::string_view operation, NativeStream stream,
                   std::initializer_list<const Operand*> used) {
  Recording* const recording = Recording::current();
  if (recording == nullptr) return runtime().streams.refuse_capture(stream, operation);
  for (const Operand* const operand : used) {
    recording->refuse_local(operation, operand->data);
    if (!operand->target.block) recording->note_unknown_memory();
  }
}

/// Whether a copy goes between the two sides of the same bytes, and so leaves both current. An attached
/// member needs another value on each side, so a copy over one counts as a write.
bool is_sync(const Operand& target, const Operand& source) {
  return target.target.block && target.target.block.record == source.target.block.record &&
         target.target.range == source.target.range && !runtime().mirrors.attachments().any_in(target.target);
}

void copy_in_graph(const Operand& target, const Operand& source, std::size_t bytes, NativeStream stream) {
  if (target.data == source.data) return;
  Runtime& runtime = detail::runtime();
  const bool on_host = target.side == Side::Host && source.side == Side::Host;
  if (on_host) {
    require_graph("a copy within the host", stream, {&target, &source});
  } else {
    require_replayable("copy", target, bytes, stream);
    require_replayable("copy", source, bytes, stream);
  }
  runtime.mirrors.note_captured("copy", {source.target, source.side, Access::Read});
  runtime.mirrors.note_captured("copy", {target.target, target.side, Access::Write, is_sync(target, source)});
  const Copy copy = {target.data, source.data, bytes};
  if (!on_host) return runtime.copier.copy_plainly(copy, stream);
  enqueue_in_graph(*Recording::current(), stream, [copy] { std::memcpy(copy.to, copy.from, copy.bytes); });
}

void fill_in_graph(const Operand& target, std::size_t bytes, std::span<const std::byte> pattern,
                   NativeStream stream) {
  if (target.side == Side::Host) {
    require_graph("a fill of host memory", stream, {&target});
  } else {
    require_replayable("fill", target, bytes, stream);
  }
  runtime().mirrors.note_captured("fill", {target.target, target.side, Access::Write});
  if (target.side == Side::Device)
    return runtime().backend->launches().fill(target.data, bytes, pattern, stream);
  enqueue_in_graph(*Recording::current(), stream,
                   [to = target.data, bytes, value = std::vector(pattern.begin(), pattern.end())] {
                     fill_on_host(to, bytes, value);
                   });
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
  const AtSite at(runtime.diagnostics, site);
  const Operand target = end_of_copy(to, bytes);
  const Operand source = end_of_copy(from, bytes);
  // Two sides of a block that has one address are the same array, and a program should not need to know.
  if (to != from && address_of(to) < address_of(from) + bytes && address_of(from) < address_of(to) + bytes) {
    throw InvalidPointer(fmt::format("twinmem: copy of {}: {} and {} overlap", readable(bytes), to, from));
  }
  StreamRef on = runtime.streams.resolve_capturable(stream, "copy");
  if (on.captured) return copy_in_graph(target, source, bytes, on.native);
  const bool on_host = target.side == Side::Host && source.side == Side::Host;
  if (!on || on_host) runtime.streams.wait_for_results(std::exchange(on, {}));

  if (to == from) return;
  const AccessGuard reading = runtime.mirrors.touch(source, Access::Read, on);
  const AccessGuard writing = runtime.mirrors.touch(target, Access::Write, on);
  const Copy copy = {to, from, bytes};
  const Phase phase(runtime.timeline.get(), "copy", {}, bytes, on);
  if (on_host) {
    std::memcpy(to, from, bytes);
  } else if (target.side == source.side) {
    runtime.copier.on_device(target.device, on,
                             [&](NativeStream native) { runtime.copier.copy_plainly(copy, native); });
  } else {
    const Operand& host = target.side == Side::Host ? target : source;
    const Operand& device = target.side == Side::Host ? source : target;
    // A copy with pageable memory blocks, though it has a stream.
    if (on && runtime.streams.failures().any_pending() &&
        runtime.backend->memory().locate(host.data).type == MemoryType::Pageable) {
      runtime.streams.wait_for_results(on);
    }
    runtime.copier.copy({target.side, host.host_memory, device.device}, {&copy, 1}, on);
  }
  is_sync(target, source) ? runtime.mirrors.note_equal(target.target) : runtime.mirrors.wrote(target);
}

void fill_bytes(void* to, std::size_t bytes, std::span<const std::byte> pattern, Stream stream,
                CallSite site) {
  if (bytes == 0) return;
  Runtime& runtime = detail::runtime();
  const AtSite at(runtime.diagnostics, site);
  const Operand target = runtime.mirrors.operand("fill", to, bytes);
  StreamRef on = runtime.streams.resolve_capturable(stream, "fill");
  if (on.captured) return fill_in_graph(target, bytes, pattern, on.native);
  if (!on || target.side == Side::Host) runtime.streams.wait_for_results(std::exchange(on, {}));
  const AccessGuard writing = runtime.mirrors.touch(target, Access::Write, on);
  const Phase phase(runtime.timeline.get(), "fill", {}, bytes, on);
  if (target.side == Side::Host) {
    fill_on_host(to, bytes, pattern);
  } else {
    runtime.copier.on_device(target.device, on, [&](NativeStream native) {
      runtime.backend->launches().fill(to, bytes, pattern, native);
    });
  }
  runtime.mirrors.wrote(target);
}

std::optional<std::size_t> first_different_byte(const void* ptr, std::size_t bytes) {
  if (bytes == 0) return std::nullopt;
  Runtime& runtime = detail::runtime();
  const auto [block, range] = runtime.mirrors.resolve("first_difference", ptr, bytes);
  runtime.streams.wait_for_results({});
  if (block.one_address()) return std::nullopt;
  const AccessGuard resident = runtime.mirrors.hold_mirror(block);
  const auto* const mirror = static_cast<const std::byte*>(resident.data());

  const Permit permit;
  constexpr std::size_t chunk = 8 * mib;
  const int device = block.placement.device_id;
  Scratch buffer = runtime.scratch.pinned(std::min(bytes, chunk), device);
  std::optional<std::size_t> found;
  for (std::size_t done = 0; done < bytes && !found; done += chunk) {
    const Copy copy = {buffer.data(), mirror + range.begin + done, std::min(chunk, bytes - done)};
    runtime.copier.copy({Side::Host, HostMemory::Pinned, device}, {&copy, 1}, {});
    const Range compared = {range.begin + done, range.begin + done + copy.bytes};
    for (const Range& part : runtime.mirrors.attachments().around_members(block, {&compared, 1})) {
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

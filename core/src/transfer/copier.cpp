#include "transfer/copier.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <array>
#include <cstring>
#include <vector>

#include <twinmem/error.hpp>

#include "base/box_operations.hpp"

namespace twinmem::detail {
namespace {

const void* host_address(const CopyPath& path, const Copy& copy) {
  return path.to == Side::Host ? copy.to : copy.from;
}

/// Returns true if the average copy takes longer than a call to the driver and a wait.
bool are_large(std::span<const Copy> copies) {
  std::size_t bytes = 0;
  for (const Copy& copy : copies) bytes += copy.bytes;
  return bytes / copies.size() >= 256 * kib;
}

}  // namespace

void Copier::wait_after_failure(int device) noexcept {
  try {
    backend_.streams().synchronize_device(device);
  } catch (const std::exception&) {  // NOLINT(bugprone-empty-catch)
    // A device that has failed runs nothing more.
  }
}

void Copier::memcpy_async(const Copy& copy, NativeStream stream) {
  if (backend_.launches().try_copy(copy, stream)) return;
  throw Error(
      fmt::format("twinmem: the driver refused to copy {} from {} to {}; is a range only partly pinned, "
                  "or longer than its allocation?",
                  format_bytes(copy.bytes), copy.from, copy.to));
}

void Copier::copy(const CopyPath& path, std::span<const Copy> copies, const StreamRef& stream) {
  if (copies.empty()) return;
  if (path.host == HostMemory::Pinned) {
    run_on_device(path.device, stream, [&](NativeStream native) {
      if (copies.size() == 1) {
        memcpy_async(copies.front(), native);
      } else {
        backend_.launches().copy_many(copies, native);
      }
    });
  } else if (copies.size() == 1 || (backend_.traits().uses_host_page_tables && are_large(copies))) {
    for (const Copy& one : copies) copy_unpinned(path, one, stream);
  } else {
    copy_staged(path, copies, stream);
  }
}

void Copier::upload_values(int device, std::span<const Copy> values, const StreamRef& stream) {
  std::size_t bytes = 0;
  for (const Copy& value : values) bytes += value.bytes;
  ScratchMemory buffer = scratch_.pinned(bytes, device);
  std::vector<Copy> staged(values.begin(), values.end());
  std::byte* next = buffer.data();
  for (Copy& value : staged) {
    value.from = std::memcpy(next, value.from, value.bytes);
    next += value.bytes;
  }
  copy({Side::Device, HostMemory::Pinned, device}, staged, stream);
  stream ? buffer.release_after(stream) : buffer.release_idle();
}

void Copier::copy_unpinned(const CopyPath& path, const Copy& copy, const StreamRef& stream) {
  const auto* const first = static_cast<const std::byte*>(host_address(path, copy));
  const auto pinned = [&](const void* address) { return !is_pageable(path.host, address); };
  const bool starts_pinned = pinned(first);
  bool copied = false;
  if (starts_pinned == pinned(first + copy.bytes - 1) &&
      (starts_pinned || !is_faster_than_driver(copy.bytes))) {
    // The driver may access pageable memory before earlier work on the stream has finished.
    if (!starts_pinned && stream) streams_.wait(stream);
    run_on_device(path.device, stream,
                  [&](NativeStream native) { copied = backend_.launches().try_copy(copy, native); });
  }
  if (!copied) copy_staged(path, {&copy, 1}, stream);
}

void Copier::copy_staged(const CopyPath& path, std::span<const Copy> copies, const StreamRef& stream) {
  const auto queue = [&](std::span<const Copy> parts, NativeStream native) {
    backend_.launches().copy_many(parts, native);
  };
  const Chunks chunks = chunks_of(path.to, copies, pipeline_.max_threads(), queue);
  if (stream) streams_.wait(stream);
  pipeline_.run(path.to, path.device, chunks);
}

void Copier::copy_in_chunks(Side to, int device, std::size_t bytes,
                            const std::function<void(Range, std::byte*)>& on_host,
                            const std::function<void(Range, std::byte*, NativeStream)>& on_device) {
  const std::size_t chunk_bytes = pipeline_.chunk_bytes_for(bytes);
  const auto part = [&](std::size_t chunk) {
    return Range{chunk * chunk_bytes, std::min((chunk + 1) * chunk_bytes, bytes)};
  };
  pipeline_.run(to, device,
                {divide_up(bytes, chunk_bytes), chunk_bytes, bytes,
                 [&](std::size_t chunk, std::byte* buffer) { on_host(part(chunk), buffer); },
                 [&](std::size_t chunk, std::byte* buffer, NativeStream native) {
                   on_device(part(chunk), buffer, native);
                 }});
}

void Copier::copy_box(const CopyPath& path, const BoxCopy& box, void* to, void* from,
                      const StreamRef& stream) {
  const BoxCopy simple = simplified(box);
  if (simple.shape.rows == 1 && path.host != HostMemory::Pinned) {
    const Copy whole = {static_cast<std::byte*>(to) + simple.to.offset,
                        static_cast<const std::byte*>(from) + simple.from.offset, simple.shape.row_bytes};
    copy_unpinned(path, whole, stream);
  } else if (path.host == HostMemory::Pinned) {
    run_on_device(path.device, stream,
                  [&](NativeStream native) { backend_.launches().copy_box(simple, to, from, native); });
  } else {
    copy_box_staged(path, simple, to, from, stream);
  }
}

void Copier::copy_box_staged(const CopyPath& path, const BoxCopy& box, void* to, void* from,
                             const StreamRef& stream) {
  const std::size_t chunk_bytes = pipeline_.chunk_bytes_for(box.shape.bytes());
  const std::vector<BoxCopy> parts = split_box(box, chunk_bytes);
  const bool up = path.to == Side::Device;
  const auto with_buffer = [&](std::size_t chunk, std::byte* buffer, bool into_buffer) {
    BoxCopy part = parts[chunk];
    (into_buffer ? part.to : part.from) = dense(part.shape, 0, into_buffer ? 0 : 1);
    return std::pair(simplified(part),
                     std::array<void*, 2>{into_buffer ? buffer : to, into_buffer ? from : buffer});
  };
  const auto on_host = [&](std::size_t chunk, std::byte* buffer) {
    const auto [part, bases] = with_buffer(chunk, buffer, up);
    copy_on_host(part, bases);
  };
  const auto on_device = [&](std::size_t chunk, std::byte* buffer, NativeStream native) {
    const auto [part, bases] = with_buffer(chunk, buffer, !up);
    backend_.launches().copy_box(part, bases[0], bases[1], native);
  };
  if (stream) streams_.wait(stream);
  pipeline_.run(path.to, path.device, {parts.size(), chunk_bytes, box.shape.bytes(), on_host, on_device});
}

}  // namespace twinmem::detail

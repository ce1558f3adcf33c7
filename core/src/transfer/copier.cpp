#include "transfer/copier.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <array>

#include <vector>

#include <twinmem/error.hpp>

#include <cstring>
#include "base/box_operations.hpp"
#include "base/host_memory.hpp"

namespace twinmem::detail {
namespace {

const void* host_end(const Route& route, const Copy& copy) {
  return route.to == Side::Host ? copy.to : copy.from;
}

/// Whether the copies take longer than a call to the driver and a wait for each of them.
bool are_large(std::span<const Copy> copies) {
  std::size_t bytes = 0;
  for (const Copy& copy : copies) bytes += copy.bytes;
  return bytes / copies.size() >= 256 * kib;
}

/// Copies laid end to end, and cut into chunks.
class Packing {
 public:
  Packing(std::span<const Copy> copies, std::size_t total, std::size_t chunk_bytes) {
    std::size_t used = 0;
    std::size_t room = 0;
    for (const Copy& copy : copies) {
      for (std::size_t done = 0; done < copy.bytes;) {
        if (used == room) {
          starts_.push_back(parts_.size());
          used = 0;
          // The link idles while the first chunks are filled and the last are emptied, so those are smaller.
          const std::size_t from_an_end = std::min(total_bytes_, total - std::min(total, total_bytes_));
          room = std::min(chunk_bytes, round_up((from_an_end / 16) + 1, mib));
        }
        const std::size_t bytes = std::min(copy.bytes - done, room - used);
        parts_.push_back({static_cast<std::byte*>(copy.to) + done,
                          static_cast<const std::byte*>(copy.from) + done, bytes});
        done += bytes;
        used += padded(bytes);
        total_bytes_ += padded(bytes);
      }
    }
    starts_.push_back(parts_.size());
  }

  std::size_t count() const { return starts_.size() - 1; }
  std::size_t total_bytes() const { return total_bytes_; }

  /// A chunk's copies with one end moved into `buffer`.
  std::vector<Copy> through(std::size_t chunk, std::byte* buffer, bool into_buffer) const {
    std::vector<Copy> copies(parts_.data() + starts_[chunk], parts_.data() + starts_[chunk + 1]);
    for (Copy& copy : copies) {
      if (into_buffer) {
        copy.to = buffer;
      } else {
        copy.from = buffer;
      }
      buffer += padded(copy.bytes);
    }
    return copies;
  }

 private:
  static std::size_t padded(std::size_t bytes) { return round_up(bytes, 16); }  // so kernels use wide words

  std::vector<Copy> parts_;
  std::vector<std::size_t> starts_;
  std::size_t total_bytes_ = 0;
};

}  // namespace

void Copier::drain(int device) noexcept {
  try {
    backend_.streams().synchronize_device(device);
  } catch (const std::exception&) {  // NOLINT(bugprone-empty-catch)
    // A device that has failed runs nothing more.
  }
}

void Copier::copy_plainly(const Copy& copy, NativeStream stream) {
  if (backend_.launches().try_copy(copy, stream)) return;
  throw Error(
      fmt::format("twinmem: the driver refused to copy {} from {} to {}; is a range only partly pinned, "
                  "or longer than its allocation?",
                  readable(copy.bytes), copy.from, copy.to));
}

void Copier::copy(const Route& route, std::span<const Copy> copies, const StreamRef& stream) {
  if (copies.empty()) return;
  if (route.host == HostMemory::Pinned) {
    on_device(route.device, stream, [&](NativeStream native) {
      if (copies.size() == 1) {
        copy_plainly(copies.front(), native);
      } else {
        backend_.launches().copy_many(copies, native);
      }
    });
  } else if (copies.size() == 1 || (backend_.traits().uses_host_page_tables && are_large(copies))) {
    for (const Copy& one : copies) copy_unpinned(route, one, stream);
  } else {
    stage(route, copies, stream);
  }
}

void Copier::put(int device, std::span<const Copy> values, const StreamRef& stream) {
  std::size_t bytes = 0;
  for (const Copy& value : values) bytes += value.bytes;
  Scratch buffer = scratch_.pinned(bytes, device);
  std::vector<Copy> staged(values.begin(), values.end());
  std::byte* next = buffer.data();
  for (Copy& value : staged) {
    value.from = std::memcpy(next, value.from, value.bytes);
    next += value.bytes;
  }
  copy({Side::Device, HostMemory::Pinned, device}, staged, stream);
  stream ? buffer.release_after(stream) : buffer.release_idle();
}

void Copier::copy_unpinned(const Route& route, const Copy& copy, const StreamRef& stream) {
  const auto* const first = static_cast<const std::byte*>(host_end(route, copy));
  const auto pinned = [&](const void* address) {
    return route.host == HostMemory::Unknown &&
           backend_.memory().locate(address).type != MemoryType::Pageable;
  };
  const bool starts_pinned = pinned(first);
  bool copied = false;
  if (starts_pinned == pinned(first + copy.bytes - 1) && (starts_pinned || !speeds_up(copy.bytes))) {
    // The driver may touch pageable memory ahead of the stream.
    if (!starts_pinned && stream) streams_.wait(stream);
    on_device(route.device, stream,
              [&](NativeStream native) { copied = backend_.launches().try_copy(copy, native); });
  }
  if (!copied) stage(route, {&copy, 1}, stream);
}

void Copier::stage(const Route& route, std::span<const Copy> copies, const StreamRef& stream) {
  std::size_t bytes = 0;
  for (const Copy& copy : copies) bytes += copy.bytes;
  const std::size_t chunk_bytes = pipeline_.chunk_bytes_for(bytes);
  const Packing packing(copies, bytes, chunk_bytes);
  const bool up = route.to == Side::Device;
  const auto on_host = [&](std::size_t chunk, std::byte* buffer) {
    for (const Copy& part : packing.through(chunk, buffer, up))
      copy_past_cache(part.to, part.from, part.bytes);
  };
  const auto on_device = [&](std::size_t chunk, std::byte* buffer, NativeStream native) {
    backend_.launches().copy_many(packing.through(chunk, buffer, !up), native);
  };
  if (stream) streams_.wait(stream);
  pipeline_.run(route.to, route.device,
                {packing.count(), chunk_bytes, packing.total_bytes(), on_host, on_device});
}

void Copier::copy_box(const Route& route, const BoxCopy& box, void* to, void* from, const StreamRef& stream) {
  const BoxCopy simple = simplified(box);
  if (simple.shape.rows == 1 && route.host != HostMemory::Pinned) {
    const Copy whole = {static_cast<std::byte*>(to) + simple.to.offset,
                        static_cast<const std::byte*>(from) + simple.from.offset, simple.shape.row_bytes};
    copy_unpinned(route, whole, stream);
  } else if (route.host == HostMemory::Pinned) {
    on_device(route.device, stream,
              [&](NativeStream native) { backend_.launches().copy_box(simple, to, from, native); });
  } else {
    stage_box(route, simple, to, from, stream);
  }
}

void Copier::stage_box(const Route& route, const BoxCopy& box, void* to, void* from,
                       const StreamRef& stream) {
  const std::size_t chunk_bytes = pipeline_.chunk_bytes_for(box.shape.bytes());
  const std::vector<BoxCopy> parts = split_box(box, chunk_bytes);
  const bool up = route.to == Side::Device;
  const auto through = [&](std::size_t chunk, std::byte* buffer, bool into_buffer) {
    BoxCopy part = parts[chunk];
    (into_buffer ? part.to : part.from) = dense(part.shape, 0, into_buffer ? 0 : 1);
    return std::pair(simplified(part),
                     std::array<void*, 2>{into_buffer ? buffer : to, into_buffer ? from : buffer});
  };
  const auto on_host = [&](std::size_t chunk, std::byte* buffer) {
    const auto [part, bases] = through(chunk, buffer, up);
    copy_on_host(part, bases);
  };
  const auto on_device = [&](std::size_t chunk, std::byte* buffer, NativeStream native) {
    const auto [part, bases] = through(chunk, buffer, !up);
    backend_.launches().copy_box(part, bases[0], bases[1], native);
  };
  if (stream) streams_.wait(stream);
  pipeline_.run(route.to, route.device, {parts.size(), chunk_bytes, box.shape.bytes(), on_host, on_device});
}

}  // namespace twinmem::detail

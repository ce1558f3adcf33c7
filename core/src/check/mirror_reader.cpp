#include "check/mirror_reader.hpp"

#include <algorithm>
#include <chrono>
#include <vector>

#include <twinmem/error.hpp>

#include "base/process.hpp"
#include "base/warnings.hpp"

namespace twinmem::detail {
namespace {

constexpr std::size_t reader_buffer_bytes = 2 * mib;

}  // namespace

void MirrorReader::prepare(int device) {
  const Lock held = lock();
  Device& own = devices_.at(static_cast<std::size_t>(device));
  if (own.buffer != nullptr) return;
  Backend& backend = streams_.backend();
  if (own.stream == nullptr) own.stream = backend.streams().create(device);
  if (own.event == nullptr) own.event = backend.events().create(device);
  own.buffer = static_cast<std::byte*>(backend.memory().allocate(Space::Pinned, reader_buffer_bytes, device));
  if (own.buffer == nullptr) throw OutOfMemory("twinmem: check mode could not allocate its pinned buffer");
}

// CUDA may queue the copy behind a stream that waits for a peer, and that peer may be waiting for this
// thread.
bool MirrorReader::wait_briefly(Device& device) const {
  const auto deadline = std::chrono::steady_clock::now() + std::chrono::seconds(1);
  EventApi& events = streams_.backend().events();
  device.late = true;
  events.record(device.event, device.stream);
  while (!events.poll(device.event)) {
    if (std::chrono::steady_clock::now() > deadline) return false;
  }
  device.late = false;
  return true;
}

bool MirrorReader::read_now(int device, const std::byte* mirror, const Range& range, const Use& use) noexcept
    try {
  Device& own = devices_.at(static_cast<std::size_t>(device));
  Backend& backend = streams_.backend();
  if (unusable_after_fork() || (own.late && !backend.events().poll(own.event))) return false;
  for (std::size_t begin = range.begin; begin < range.end; begin += reader_buffer_bytes) {
    const Range part = {begin, std::min(range.end, begin + reader_buffer_bytes)};
    if (!backend.launches().try_copy({own.buffer, mirror + begin, part.size()}, own.stream) ||
        !wait_briefly(own) || backend.devices().is_unloading()) {
      return false;
    }
    use(part, own.buffer);
  }
  return true;
} catch (const std::exception&) {
  return false;  // The program's next call of CUDA reports a device that has failed.
}

void MirrorReader::read_in_order(int device, const std::byte* mirror, std::span<const Range> ranges,
                                 const StreamRef& stream, const Use& use, std::function<void()> done) {
  std::size_t bytes = 0;
  for (const Range& range : ranges) bytes += round_up(range.size(), 8);
  ScratchMemory buffer = scratch_.pinned(std::min(bytes, reader_buffer_bytes), device);
  Backend& backend = streams_.backend();
  copier_.run_on_device(device, stream, [&](NativeStream native) {
    std::vector<Copy> copies;
    std::size_t used = 0;
    const auto submit = [&] {
      copies.size() == 1 ? copier_.memcpy_async(copies.front(), native)
                         : backend.launches().copy_many(copies, native);
      backend.streams().enqueue(native, [use, mirror, parts = std::exchange(copies, {})] {
        or_warn("check mode", [&] {
          for (const Copy& part : parts) {
            const std::size_t begin = address_of(part.from) - address_of(mirror);
            use({begin, begin + part.bytes}, static_cast<const std::byte*>(part.to));
          }
        });
      });
      used = 0;
    };
    for (const Range& range : ranges) {
      for (std::size_t begin = range.begin; begin < range.end;) {
        const std::size_t part = std::min(range.end - begin, reader_buffer_bytes - used);
        copies.push_back({buffer.data() + used, mirror + begin, part});
        begin += part;
        used += round_up(part, 8);
        if (used == reader_buffer_bytes) submit();
      }
    }
    if (used != 0) submit();
    if (stream) backend.streams().enqueue(native, [done] { or_warn("check mode", done); });
  });
  stream ? buffer.release_after(stream) : buffer.release_idle();
  if (!stream) done();
}

}  // namespace twinmem::detail

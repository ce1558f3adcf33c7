#include "report/measured_device.hpp"

#include <algorithm>
#include <atomic>
#include <cstring>
#include <mutex>
#include <vector>

#include "base/locks.hpp"
#include "base/protection_bypass.hpp"
#include "base/scope_exit.hpp"
#include "base/sizes.hpp"
#include "streams/call_timer.hpp"

namespace twinmem::detail {
namespace {

constexpr std::size_t measuring_bytes = 4 * mib;

/// Names bytes that are downloaded to the buffer, and the host's bytes with which they are compared.
struct ComparedPiece {
  Copy download;
  const std::byte* host;
};
using BufferLoad = std::vector<ComparedPiece>;

std::vector<BufferLoad> buffer_loads(std::span<const Copy> uploads, std::byte* buffer) {
  std::vector<BufferLoad> loads;
  std::size_t used = measuring_bytes;
  for (const Copy& upload : uploads) {
    for (std::size_t done = 0; done < upload.bytes;) {
      if (used == measuring_bytes) {
        loads.emplace_back();
        used = 0;
      }
      const std::size_t bytes = std::min(upload.bytes - done, measuring_bytes - used);
      loads.back().push_back({{buffer + used, static_cast<const std::byte*>(upload.to) + done, bytes},
                              static_cast<const std::byte*>(upload.from) + done});
      used += bytes;
      done += bytes;
    }
  }
  return loads;
}

bool equals_host(const BufferLoad& load) {
  const ProtectionBypass bypass;
  return std::ranges::all_of(load, [](const ComparedPiece& piece) {
    return std::memcmp(piece.download.to, piece.host, piece.download.bytes) == 0;
  });
}

}  // namespace

/// Says which stream may use the pinned buffer. That stream's order keeps its several users apart. A user
/// whose calls have failed never leaves, since its download may still arrive.
class MeasuredDevice::Buffer {
 public:
  /// The stream `any_stream` stands for a user that shares the buffer with no other.
  bool enter(StreamId stream) {
    const std::scoped_lock lock(mutex_);
    if (users_ != 0 && (stream != stream_ || stream == any_stream)) return false;
    stream_ = stream;
    ++users_;
    return true;
  }
  void leave() {
    const std::scoped_lock lock(mutex_);
    --users_;
  }
  /// Only a user that shares the buffer with no other may set it.
  std::atomic<std::byte*>& memory() { return memory_; }

 private:
  Mutex<LockRank::Leaf> mutex_;
  StreamId stream_ = no_stream;
  std::size_t users_ = 0;
  std::atomic<std::byte*> memory_ = nullptr;
};

MeasuredDevice::MeasuredDevice() : buffer_(std::make_shared<Buffer>()) {}

MeasuredDevice::~MeasuredDevice() = default;

std::byte* MeasuredDevice::take_buffer(StreamId stream) {
  std::atomic<std::byte*>& memory = buffer_->memory();
  if (memory == nullptr && may_block() && buffer_->enter(any_stream)) {
    const ScopeExit leave([&] { buffer_->leave(); });
    if (memory == nullptr) memory = allocate(Side::Host, measuring_bytes);
  }
  return memory != nullptr && buffer_->enter(stream) ? memory.load() : nullptr;
}

double MeasuredDevice::fastest_seconds(const Copy& timed, NativeStream stream) {
  Clock::duration fastest = Clock::duration::max();
  for (int round = 0; round < 4; ++round) {
    const Clock::time_point start = Clock::now();
    copy(timed, stream);
    synchronize(stream);
    fastest = std::min(fastest, Clock::now() - start);
  }
  return in_seconds(fastest);
}

std::optional<LinkReport> MeasuredDevice::measure_link() {
  NativeStream stream = own_stream();
  std::byte* const host = take_buffer(any_stream);
  if (host == nullptr) return std::nullopt;
  std::optional<LinkReport> link;
  if (std::byte* const device = allocate(Side::Device, measuring_bytes)) {
    const ScopeExit free_memory([&] { free_device_memory(device, measuring_bytes); });
    const double latency = fastest_seconds({device, host, 1}, stream);
    const auto speed = [&](const Copy& timed) {
      const double seconds = fastest_seconds(timed, stream);
      // A latency that is half of the copy's time is noise, such as another process's turn on the device.
      return static_cast<double>(timed.bytes) / (2 * latency < seconds ? seconds - latency : seconds);
    };
    link = {measuring_bytes, speed({device, host, measuring_bytes}), speed({host, device, measuring_bytes}),
            latency};
  }
  buffer_->leave();
  return link;
}

bool MeasuredDevice::compare(std::span<const Copy> uploads, NativeStream stream, bool blocks,
                             std::function<void(bool same)> done) {
  if (blocks) {
    const TimedWait wait;
    synchronize(stream);
  }
  std::byte* const buffer = take_buffer(blocks ? any_stream : id_of(stream));
  if (buffer == nullptr) return false;
  const auto same = std::make_shared<bool>(true);
  for (BufferLoad& load : buffer_loads(uploads, buffer)) {
    for (const ComparedPiece& piece : load) copy(piece.download, stream);
    if (blocks) {
      synchronize(stream);
      *same = equals_host(load);
      if (!*same) break;
    } else {
      enqueue(stream, [same, pieces = std::move(load)] { *same = *same && equals_host(pieces); });
    }
  }
  const auto finish = [same, used = buffer_, report = std::move(done)] {
    used->leave();
    report(*same);
  };
  blocks ? finish() : enqueue(stream, finish);
  return true;
}

}  // namespace twinmem::detail

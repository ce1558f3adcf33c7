#include "transfer/chunks.hpp"

#include <algorithm>
#include <atomic>
#include <exception>
#include <system_error>
#include <thread>
#include <vector>

#include "base/host_memory.hpp"
#include "base/protection_bypass.hpp"

namespace twinmem::detail {
namespace {

/// Lays copies end to end, and cuts them into chunks that fit a staging buffer.
class ChunkedCopies {
 public:
  ChunkedCopies(std::span<const Copy> copies, std::size_t total, std::size_t chunk_bytes) {
    std::size_t used = 0;
    std::size_t room = 0;
    for (const Copy& copy : copies) {
      for (std::size_t done = 0; done < copy.bytes;) {
        if (used == room) {
          starts_.push_back(parts_.size());
          used = 0;
          // The bus is idle while the host fills the first chunks and empties the last, so those are smaller.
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

  /// Returns a chunk's copies, with `buffer` as their destination or their source.
  std::vector<Copy> with_buffer(std::size_t chunk, std::byte* buffer, bool into_buffer) const {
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
  /// The padding lets kernels copy 16 bytes at a time.
  static std::size_t padded(std::size_t bytes) { return round_up(bytes, 16); }

  std::vector<Copy> parts_;
  std::vector<std::size_t> starts_;
  std::size_t total_bytes_ = 0;
};

/// Takes chunks from a shared counter, and copies them on one thread.
class ChunkWorker {
 public:
  ChunkWorker(const Chunks& chunks, std::atomic<std::size_t>& next, StagingBuffers& buffers)
      : chunks_(chunks), next_(next), buffers_(buffers) {}

  void run(Side to, bool on_new_thread) noexcept {
    const ProtectionBypass bypass;
    try {
      if (on_new_thread) buffers_.start_thread();
      if (to == Side::Device) {
        upload();
      } else {
        download();
      }
    } catch (...) {
      failure_ = std::current_exception();
      next_ = chunks_.count;
    }
  }

  void rethrow_failure() const {
    if (failure_) std::rethrow_exception(failure_);
  }

 private:
  void start_copy(std::size_t chunk, std::size_t slot) {
    chunks_.on_device(chunk, buffers_.buffer(slot), buffers_.stream());
    buffers_.record_event(slot);
  }

  void upload() {
    std::size_t slot = 0;
    for (std::size_t chunk = next_++; chunk < chunks_.count; chunk = next_++, slot ^= 1U) {
      buffers_.wait_for_event(slot);
      chunks_.on_host(chunk, buffers_.buffer(slot));
      start_copy(chunk, slot);
    }
    buffers_.wait_for_event(slot ^ 1U);
  }

  void download() {
    std::size_t chunk = next_++;
    if (chunk < chunks_.count) start_copy(chunk, 0);
    for (std::size_t slot = 0; chunk < chunks_.count; slot ^= 1U) {
      const std::size_t following = next_++;
      if (following < chunks_.count) start_copy(following, slot ^ 1U);
      buffers_.wait_for_event(slot);
      chunks_.on_host(chunk, buffers_.buffer(slot));
      chunk = following;
    }
  }

  const Chunks& chunks_;
  std::atomic<std::size_t>& next_;
  StagingBuffers& buffers_;
  std::exception_ptr failure_;
};

}  // namespace

std::size_t threads_for_transfer(std::size_t bytes, int max_threads) {
  constexpr std::size_t worth_a_thread = 4 * mib;
  return std::clamp<std::size_t>(bytes / worth_a_thread, 1, static_cast<std::size_t>(max_threads));
}

/// Each thread needs a few chunks for its two buffers to overlap, but large chunks take the driver's lock
/// less often.
std::size_t chunk_bytes_for_transfer(std::size_t bytes, int max_threads) {
  return std::clamp(round_up(bytes / threads_for_transfer(bytes, max_threads) / 4, mib), mib,
                    max_chunk_bytes);
}

Chunks chunks_of(Side to, std::span<const Copy> copies, int max_threads, QueueCopies queue) {
  std::size_t bytes = 0;
  for (const Copy& copy : copies) bytes += copy.bytes;
  const std::size_t chunk_bytes = chunk_bytes_for_transfer(bytes, max_threads);
  const auto chunked = std::make_shared<const ChunkedCopies>(copies, bytes, chunk_bytes);
  const bool up = to == Side::Device;
  const auto on_host = [=](std::size_t chunk, std::byte* buffer) {
    for (const Copy& part : chunked->with_buffer(chunk, buffer, up))
      copy_past_cache(part.to, part.from, part.bytes);
  };
  const auto on_device = [=, queue = std::move(queue)](std::size_t chunk, std::byte* buffer,
                                                       NativeStream stream) {
    queue(chunked->with_buffer(chunk, buffer, !up), stream);
  };
  return {chunked->count(), chunk_bytes, chunked->total_bytes(), on_host, on_device};
}

void transfer_chunks(Side to, const Chunks& chunks, std::span<StagingBuffers* const> buffers_per_thread) {
  std::atomic<std::size_t> next = 0;
  std::vector<ChunkWorker> workers;
  workers.reserve(buffers_per_thread.size());
  for (StagingBuffers* const buffers : buffers_per_thread) workers.emplace_back(chunks, next, *buffers);
  {
    std::vector<std::jthread> helpers;
    helpers.reserve(workers.size());
    try {
      for (std::size_t i = 1; i < workers.size(); ++i)
        helpers.emplace_back([&, i] { workers[i].run(to, true); });
    } catch (const std::system_error&) {  // NOLINT(bugprone-empty-catch): fewer threads take all the chunks
    }
    workers.front().run(to, false);
  }
  for (const ChunkWorker& worker : workers) worker.rethrow_failure();
}

}  // namespace twinmem::detail

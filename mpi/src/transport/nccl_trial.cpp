#include "transport/nccl_trial.hpp"

#include <algorithm>
#include <array>
#include <exception>
#include <vector>

#include "comm/sparse_exchange.hpp"
#include "comm/tags.hpp"
#include "core/runtime.hpp"
#include "transport/nccl_threads.hpp"

namespace twinmem::mpi::detail {
namespace {

constexpr std::array trial_sizes = {mib, 64 * kib, 4 * kib};

/// Returns the median time of five runs, after one run that warms up.
template <class Run>
double median_seconds(const Run& run) {
  run();
  std::array<double, 5> seconds = {};
  for (double& taken : seconds) {
    const auto start = std::chrono::steady_clock::now();
    run();
    taken = std::chrono::duration<double>(std::chrono::steady_clock::now() - start).count();
  }
  std::ranges::sort(seconds);
  return seconds[seconds.size() / 2];
}

/// Holds a message of one size to and from each peer. Detached threads share this object, and may outlive the
/// trial.
class TrialMessages {
 public:
  TrialMessages(std::shared_ptr<NcclCommunicator> nccl, std::span<const NcclPeer> peers, std::size_t bytes)
      : nccl_(std::move(nccl)), peers_(peers.begin(), peers.end()), bytes_(bytes) {}

  void allocate_on_device() {
    const DeviceScope scope(runtime().backend->devices(), nccl_->device());
    stream_ = runtime().streams.resolve_uncaptured(owned_.emplace(), "trying NCCL");
    on_device_ = runtime().scratch.on_device(2 * total_bytes(), nccl_->device());
    for (const NcclPeer& peer : peers_) {
      std::byte* const out = on_device_.data() + (transfers_.size() * bytes_);
      transfers_.push_back({peer.nccl_rank, {out, bytes_}, {out + total_bytes(), bytes_}});
    }
  }
  void allocate_on_host() {
    on_host_ = runtime().scratch.pinned(2 * total_bytes(), nccl_->device());
    downloaded_.resize(divide_up(bytes_, chunk_bytes));
    receives_.reserve(downloaded_.size() * peers_.size());
    sends_.reserve(downloaded_.size() * peers_.size());
  }
  /// Frees the buffers. Call it only once no work uses them.
  void release() noexcept {
    on_device_.release_idle();
    on_host_.release_idle();
  }

  void exchange_through_nccl() {
    nccl_->exchange(transfers_, stream_);
    runtime().streams.wait(stream_);
    nccl_->check();
  }

  /// As a bound exchange on the transport `staged` does, this overlaps the copies with MPI. It sends all its
  /// messages even if the device fails, and keeps that error for `throw_device_error`.
  void exchange_through_host(const Communicator& comm) {
    constexpr int tag = tag_of(ControlTag::NcclTrial);
    const std::size_t chunks = downloaded_.size();
    // A buffer holds every peer's part of chunk 0, then every peer's part of chunk 1, and so on.
    const std::size_t part = bytes_ / chunks;
    const std::size_t count = peers_.size();
    const auto message = [&](std::size_t chunk, std::size_t peer) {
      return std::span(on_host_.data() + (((chunk * count) + peer) * part), part);
    };
    const auto copy = [&](Side towards, std::size_t chunk) {
      const std::size_t offset = chunk * count * part;
      std::array ends = {on_host_.data() + offset, on_device_.data() + offset};
      if (towards == Side::Device) std::ranges::reverse(ends);
      runtime().copier.copy({towards, HostMemory::Pinned, nccl_->device()},
                            Copy{ends[0], ends[1], count * part}, stream_);
    };
    receives_.clear();
    sends_.clear();
    for (std::size_t chunk = 0; chunk < chunks; ++chunk) {
      keeping_device_error(
          [&] { copy(Side::Host, chunk), downloaded_[chunk].record(runtime().streams, stream_); });
      for (std::size_t peer = 0; peer < count; ++peer)
        receives_.receive(comm, message(chunks + chunk, peer), peers_[peer].rank, tag);
    }
    for (std::size_t chunk = 0; chunk < chunks; ++chunk) {
      keeping_device_error([&] { downloaded_[chunk].wait(); });
      for (std::size_t peer = 0; peer < count; ++peer)
        sends_.send(comm, message(chunk, peer), peers_[peer].rank, tag);
    }
    for (std::size_t chunk = 0; chunk < chunks; ++chunk) {
      while (!receives_.test((chunk + 1) * count)) {
      }
      keeping_device_error([&] { copy(Side::Device, chunks + chunk); });
    }
    while (!sends_.test()) {
    }
    keeping_device_error([&] { runtime().streams.wait(stream_); });
  }
  void throw_device_error() const {
    if (device_error_) std::rethrow_exception(device_error_);
  }

 private:
  static constexpr std::size_t chunk_bytes = 256 * kib;

  std::size_t total_bytes() const { return peers_.size() * bytes_; }

  template <class Work>
  void keeping_device_error(const Work& work) noexcept {
    try {
      if (!device_error_) work();
    } catch (...) {
      device_error_ = std::current_exception();
    }
  }

  std::shared_ptr<NcclCommunicator> nccl_;
  std::vector<NcclPeer> peers_;
  std::size_t bytes_;
  ScratchMemory on_device_;  // It holds the outgoing messages, and then the incoming ones.
  ScratchMemory on_host_;
  std::optional<OwnedStream> owned_;
  StreamRef stream_;
  std::vector<NcclCommunicator::Transfer> transfers_;
  std::vector<SyncPoint> downloaded_;
  Requests receives_;
  Requests sends_;
  std::exception_ptr device_error_;
};

}  // namespace

std::optional<Failure> connect_nccl(Collective& collective, const std::shared_ptr<NcclCommunicator>& nccl,
                                    std::span<const NcclPeer> peers, Timeout timeout) {
  const auto messages = std::make_shared<TrialMessages>(nccl, peers, 1);
  if (!peers.empty()) messages->allocate_on_device();
  return run_on_all_ranks(collective, "connecting NCCL", timeout, [messages, takes_part = !peers.empty()] {
    if (takes_part) messages->exchange_through_nccl();
    messages->release();
  });
}

NcclTrial time_nccl(Collective& collective, const std::shared_ptr<NcclCommunicator>& nccl,
                    std::span<const NcclPeer> peers, Timeout timeout) {
  NcclTrial trial;
  const bool takes_part = !peers.empty();
  for (const std::size_t bytes : trial_sizes) {
    const auto messages = std::make_shared<TrialMessages>(nccl, peers, bytes);
    // Without the memory for a trial, the exchange may still fit, and so it is staged.
    const auto allocate = [=] {
      if (takes_part) messages->allocate_on_device(), messages->allocate_on_host();
    };
    if (run_on_all_ranks(collective, "allocating", std::nullopt, allocate)) return trial;

    const auto nccl_seconds = std::make_shared<double>();
    trial.failure = run_on_all_ranks(collective, "timing NCCL", timeout, [=] {
      if (takes_part) *nccl_seconds = median_seconds([&] { messages->exchange_through_nccl(); });
    });
    if (trial.failure) return trial;
    std::array seconds = {
        *nccl_seconds,
        takes_part ? median_seconds([&] { messages->exchange_through_host(collective.comm()); }) : 0.0};
    messages->throw_device_error();
    messages->release();
    allreduce<double>(collective, seconds, MPI_DOUBLE, MPI_MAX);
    if (seconds[0] >= seconds[1]) return trial;
    trial.min_bytes = bytes == trial_sizes.back() ? 0 : bytes;
  }
  return trial;
}

}  // namespace twinmem::mpi::detail

// These two transports let MPI move the data. With `staged`, kernels pack into pinned host memory, which any
// MPI can send. With `direct`, they pack into device memory, which a GPU-aware MPI sends.
#include <fmt/core.h>

#include <algorithm>

#include "transport/round_requests.hpp"
#include "transport/transport.hpp"

namespace twinmem::mpi::detail {
namespace {

/// Sends each chunk of each message as one MPI message.
class MpiConnection final : public Connection {
 public:
  MpiConnection(ConnectionContext& context, Side side_of_buffers)
      : Connection(context), side_of_buffers_(side_of_buffers) {
    set_needs({.post = true, .poll = true});
  }

  void prepare(const Messages& messages) override {
    messages_ = &messages;
    reserve(out_, messages.out, side_of_buffers_);
    reserve(in_, messages.in, side_of_buffers_);
    chunks_out_ = chunks_in_ = 1;
    for (const PeerMessages& peer : messages.peers) {
      chunks_out_ = std::max(chunks_out_, peer.out.chunks());
      chunks_in_ = std::max(chunks_in_, peer.in.chunks());
    }
    requests_.reserve(chunks_in_, messages.peers.size() * std::max(chunks_out_, chunks_in_));
  }

  void post(std::size_t chunk) override {
    // Once the first chunk is packed, the previous round has been unpacked, and MPI may fill the buffer
    // again.
    if (chunk == 0) post_receives();
    for (const PeerMessages& peer : messages_->peers) {
      if (chunk < peer.out.chunks())
        requests_.sends().send(context().comm, bytes_of(out_, peer.out, chunk), peer.rank, tag_for(peer));
    }
    if (chunk + 1 == chunks_out_) requests_.end_sends();
  }

  Progress poll() override { return requests_.poll(); }
  void list_awaited(std::vector<Envelope>& awaited) override { requests_.list_awaited(awaited); }

  bool try_release(const ReleaseLimits& limits, bool peers_have_shut_down) noexcept override {
    if (!requests_.try_release(limits, peers_have_shut_down)) return false;
    out_.release_idle();
    in_.release_idle();
    return true;
  }

 private:
  static std::span<std::byte> bytes_of(const ScratchMemory& buffer, const MessageLayout& message,
                                       std::size_t chunk) {
    if (message.bytes == 0) return {};
    const std::size_t first = chunk * message.chunk_bytes;
    return {buffer.data() + message.offset + first, std::min(message.chunk_bytes, message.bytes - first)};
  }

  int tag_for(const PeerMessages& peer) const { return context().tag + peer.format.tag_variant; }

  void post_receives() {
    requests_.begin_round();
    for (std::size_t chunk = 0; chunk < chunks_in_; ++chunk) {
      for (const PeerMessages& peer : messages_->peers) {
        if (chunk < peer.in.chunks())
          requests_.receives().receive(context().comm, bytes_of(in_, peer.in, chunk), peer.rank,
                                       tag_for(peer));
      }
      requests_.end_chunk();
    }
  }

  Side side_of_buffers_;
  const Messages* messages_ = nullptr;
  std::size_t chunks_out_ = 1;
  std::size_t chunks_in_ = 1;
  ScratchMemory out_;
  ScratchMemory in_;
  RoundRequests requests_;
};

constexpr std::size_t largest_chunk = gib;  // MPI counts in `int`.

std::size_t chunk_bytes_for(std::size_t bytes, const WireFormat& format, DriverKind driver) {
  // The stream driver makes no host wait for a chunk, so smaller chunks pay there.
  if (driver == DriverKind::Stream) return std::clamp(round_up(bytes / 8, 4 * kib), 192 * kib, largest_chunk);
  if (!format.chunked || bytes < 2 * mib) return largest_chunk;
  constexpr std::size_t enough_to_overlap = 32;
  return std::clamp(round_up(bytes / enough_to_overlap, 4 * kib), mib, largest_chunk);
}

void lay_out_in_chunks(Messages& messages, std::size_t& next_base) {
  messages.place_in_two_buffers(next_base);
  for (PeerMessages& peer : messages.peers) {
    for (MessageLayout* message : {&peer.out, &peer.in})
      message->chunk_bytes = chunk_bytes_for(message->bytes, peer.format, messages.mode.driver);
  }
}

class StagedTransport final : public Transport {
 public:
  StagedTransport() : Transport(Route::Kind::Staged) {}

  Support supports(const PeerInfo& peer, DriverKind /*driver*/) const override {
    if (!peer.either_requests(TransportOption::Staged)) return {true, peer.why_not_preferred};
    return {true, peer.own.requested == TransportOption::Staged ? "asked for" : "the peer asked for it"};
  }

  void lay_out(Messages& messages, std::size_t& next_base) const override {
    lay_out_in_chunks(messages, next_base);
  }

  std::unique_ptr<Connection> connect(ConnectionContext& context) override {
    return std::make_unique<MpiConnection>(context, Side::Host);
  }
};

class DirectTransport final : public Transport {
 public:
  DirectTransport() : Transport(Route::Kind::Direct) {}

  Support supports(const PeerInfo& peer, DriverKind driver) const override {
    // A GPU-aware MPI calls CUDA, so a stream that waits for that MPI could block it for ever.
    if (peer.either_requests(TransportOption::Staged) || driver == DriverKind::Stream) return {false};
    if (!peer.both_have_devices()) return {false, "a rank has no device"};
    if (peer.either_requests(TransportOption::Direct)) {
      if (peer.on_one_node() && peer.gpu_support() == GpuSupport::StaleIpcHandles)
        return {false, std::string(describe(GpuSupport::StaleIpcHandles)), true};
      const bool allowed = allows_direct(peer.gpu_support());
      return {allowed, allowed ? "asked for" : "MPI is GPU-aware at only one end"};
    }
    if (peer.on_one_node()) return {false};
    return {peer.direct_by_default(),
            fmt::format("{}, and {}", peer.why_not_preferred, describe(peer.gpu_support()))};
  }

  /// The host cannot pack into device memory. A staged message in this format looks the same to MPI, so the
  /// peer need not know.
  std::optional<WireFormat> fallback(const MessageProperties& properties) const override {
    return properties.own_host_fields ? std::optional(unchunked) : std::nullopt;
  }

  void lay_out(Messages& messages, std::size_t& next_base) const override {
    for (PeerMessages& peer : messages.peers) peer.format = unchunked;
    lay_out_in_chunks(messages, next_base);
  }

  std::unique_ptr<Connection> connect(ConnectionContext& context) override {
    return std::make_unique<MpiConnection>(context, Side::Device);
  }

 private:
  /// A GPU-aware MPI cuts large messages as suits it.
  static constexpr WireFormat unchunked = {.chunked = false};
};

}  // namespace

std::unique_ptr<Transport> make_staged_transport(const TransportContext& /*context*/) {
  return std::make_unique<StagedTransport>();
}

std::unique_ptr<Transport> make_direct_transport(const TransportContext& /*context*/) {
  return std::make_unique<DirectTransport>();
}

}  // namespace twinmem::mpi::detail

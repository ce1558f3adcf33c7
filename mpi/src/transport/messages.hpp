// These structures say where the messages of an exchange lie in a transport's buffers.
//
// Kernels address memory as an offset from an entry in a list of base addresses. The fields' addresses come
// first in that list, and the buffers' addresses follow.
#pragma once

#include <cstddef>
#include <cstdint>
#include <vector>

#include "comm/calls.hpp"
#include "core/types.hpp"

namespace twinmem::mpi::detail {

/// Says what waits for an exchange's peers: the calling thread, or the stream.
enum class DriverKind : std::uint8_t { Host, Stream };

struct ExchangeMode {
  DriverKind driver = DriverKind::Host;
  /// The exchange comes from `bind`, so its messages have the same sizes each time. Other exchanges are
  /// called plain.
  bool bound = false;
};

inline constexpr std::size_t message_alignment = 256;

/// Locates one message. A large message is sent in chunks at fixed offsets, so that packing, sending and
/// unpacking overlap. Both ends derive the chunks from the message's size.
struct MessageLayout {
  std::size_t bytes = 0;
  std::size_t base = 0;  ///< is the index of its buffer in the list of base addresses
  std::size_t offset = 0;
  std::size_t chunk_bytes = max_bytes;
  /// If this is not zero, consecutive rounds use several buffers for the message, which lie this far apart.
  std::size_t buffer_stride = 0;

  /// Even an empty message has a chunk, so that a peer with another signature is found.
  std::size_t chunks() const { return bytes == 0 ? 1 : divide_up(bytes, chunk_bytes); }
};

/// Says how a message appears to MPI. Both ends must use the same format.
struct WireFormat {
  bool chunked = true;
  int tag_variant = 0;  ///< is added to the exchange's tag, and is less than `PlainTag::variants`
};

/// Locates the two messages between this rank and one peer.
struct PeerMessages {
  int rank;
  WireFormat format;
  MessageLayout out;
  MessageLayout in;
  bool either_has_host_fields;  ///< says whether either rank has a field on the host
};

/// Describes a buffer that holds several messages.
struct BufferLayout {
  std::size_t base = 0;
  std::size_t bytes = 0;

  /// Places the message after those that the buffer already has.
  void append(MessageLayout& message) {
    message.base = base;
    message.offset = bytes;
    bytes += round_up(message.bytes, message_alignment);
  }
};

/// Lists all that one transport carries in one exchange.
struct Messages {
  ExchangeMode mode;
  std::vector<PeerMessages> peers = {};
  BufferLayout out = {};
  BufferLayout in = {};

  /// Puts the outgoing messages in one buffer and the incoming ones in another, each after `gap` unused
  /// bytes.
  void place_in_two_buffers(std::size_t& next_base, std::size_t gap = 0) {
    out.base = next_base++;
    in.base = next_base++;
    for (PeerMessages& peer : peers) {
      out.bytes += gap;
      in.bytes += gap;
      out.append(peer.out);
      in.append(peer.in);
    }
  }
};

}  // namespace twinmem::mpi::detail

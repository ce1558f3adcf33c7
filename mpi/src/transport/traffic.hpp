// Where the messages of one kind of exchange lie, for one channel.
//
// Kernels address memory as an offset from one of a list of "bases". The fields come first in that list, and
// then the channels' buffers.
#pragma once

#include <cstddef>
#include <cstdint>
#include <vector>

#include "comm/calls.hpp"
#include "services/sizes.hpp"

namespace twinmem::mpi::detail {

/// The two ways to exchange. In a plain one the host takes part each time; a bound one is set up once.
enum class Use : std::uint8_t { Plain, Bound };

inline constexpr std::size_t message_alignment = 256;

/// One message's place. A large one is cut into chunks at fixed offsets, so both ends need agree only on its
/// size.
struct MessageLayout {
  std::size_t bytes = 0;
  std::size_t base = 0;
  std::size_t offset = 0;
  std::size_t chunk_bytes = max_bytes;
  std::size_t to_next_copy = 0;  ///< if rounds take turns among several places

  /// Even an empty message is sent, so that a peer that disagrees is found out.
  std::size_t chunks() const { return bytes == 0 ? 1 : divide_up(bytes, chunk_bytes); }
};

/// How a message appears to MPI. Both ends must use the same.
struct Framing {
  bool chunked = true;  ///< a large message goes in parts, so that packing, sending and unpacking overlap
  int tag_variant = 0;  ///< added to the exchange's tag; less than `DataTag::variants`
};

/// The two messages between this rank and one peer.
struct Route {
  int rank;
  Framing framing;
  MessageLayout out;
  MessageLayout in;
  bool host_fields;  ///< at either end
};

/// A buffer that holds several messages.
struct BufferLayout {
  std::size_t base = 0;
  std::size_t bytes = 0;

  /// Puts the message behind the others.
  void append(MessageLayout& message) {
    message.base = base;
    message.offset = bytes;
    bytes += round_up(message.bytes, message_alignment);
  }
};

/// All that one channel carries in one kind of exchange.
struct Traffic {
  Use use;
  std::vector<Route> routes = {};
  BufferLayout out = {};
  BufferLayout in = {};

  /// All messages out go in one buffer, and all messages in go in another.
  void place_end_to_end(std::size_t& next_base) {
    out.base = next_base++;
    in.base = next_base++;
    for (Route& route : routes) {
      out.append(route.out);
      in.append(route.in);
    }
  }
};

}  // namespace twinmem::mpi::detail

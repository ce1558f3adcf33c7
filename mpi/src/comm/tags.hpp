// This file assigns the tags on twinmem's own communicators.
#pragma once

#include <cstddef>
#include <cstdint>

namespace twinmem::mpi::detail {

inline constexpr std::size_t max_exchanges_in_flight = 32;

/// Control messages have the lowest tags. Two of their kinds have a pair of tags, which consecutive
/// agreements use in turn, so that a slow rank cannot receive what a fast rank sends after an agreement.
enum class ControlTag : std::uint8_t {
  Sparse = 0,     ///< marks a message to a rank that does not know its senders
  Neighbour = 2,  ///< marks a message between two ranks that each send one
  Refusal = 4,    ///< answers a `Neighbour` message, if its receiver has left that round out
  Shutdown,       ///< says that a plan has failed or has been destroyed
  Unmapped,       ///< says that the sender has closed the receiver's IPC buffers
  NcclTrial,      ///< marks the data against which NCCL is timed
  GaveUp          ///< says that the sender has timed out in an agreement
};

constexpr int tag_of(ControlTag tag) { return static_cast<int>(tag); }

inline constexpr int first_data_tag = 10;

/// The tag of a plain exchange's data says which exchange the data belongs to, and which signature the sender
/// has for that exchange. The data therefore needs no header, and never matches the receive of a rank that
/// has another signature. Every such tag is below 32,768, the least limit that MPI allows.
struct PlainTag {
  static constexpr std::size_t sequence_numbers = 2 * max_exchanges_in_flight;
  static constexpr std::size_t variants = 2;
  static constexpr std::size_t signature_numbers = 250;

  std::size_t sequence;   ///< counts the plan's exchanges, modulo `sequence_numbers`
  std::size_t signature;  ///< is the signature's number in the plan's `SignatureCache`

  static constexpr PlainTag of(int tag) {
    const std::size_t both = static_cast<std::size_t>(tag - first_data_tag) / variants;
    return {both / signature_numbers, both % signature_numbers};
  }
  /// A transport may add 1 to this value, to keep apart two forms that one message can take.
  constexpr int value() const {
    return first_data_tag + static_cast<int>(variants * ((sequence * signature_numbers) + signature));
  }
};

}  // namespace twinmem::mpi::detail

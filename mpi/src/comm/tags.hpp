// The tags on a plan's communicator. All are under 32,768, the least limit that MPI allows.
#pragma once

#include <cstddef>
#include <cstdint>

namespace twinmem::mpi::detail {

inline constexpr std::size_t max_exchanges_in_flight = 32;

inline constexpr int first_control_tag = 32000;

enum class ControlTag : std::uint16_t {
  Announcement = first_control_tag,  ///< the size of a letter to a rank that does not expect one
  Letter,                            ///< what ranks tell each other while a plan is made
  Farewell,                          ///< a plan has failed, or has been destroyed
  Unmapped                           ///< a peer's shared memory is no longer in use here
};

constexpr int tag_of(ControlTag tag) { return static_cast<int>(tag); }

/// The tag of an exchange's data says which exchange it belongs to, and what the sender takes that exchange
/// to be. So data needs no header, and never matches the receive of a rank that disagrees.
struct DataTag {
  static constexpr std::size_t turns = 2 * max_exchanges_in_flight;
  static constexpr std::size_t variants = 2;
  static constexpr std::size_t numbers = first_control_tag / turns / variants;

  std::size_t turn;    ///< the count of the plan's exchanges, modulo `turns`
  std::size_t number;  ///< of the terms that the peers have agreed on

  static constexpr DataTag of(int tag) {
    const std::size_t both = static_cast<std::size_t>(tag) / variants;
    return {both / numbers, both % numbers};
  }
  /// A channel may add a variant to it, to keep apart two forms that one message can take.
  constexpr int value() const { return static_cast<int>(variants * ((turn * numbers) + number)); }
};

}  // namespace twinmem::mpi::detail

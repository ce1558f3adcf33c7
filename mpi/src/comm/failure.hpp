#pragma once

#include <array>
#include <cstdint>
#include <string_view>

#include <twinmem/error.hpp>

namespace twinmem::mpi::detail {

/// Why a rank failed, in a form that can be made, kept and sent when there is no memory left.
struct Failure {
  enum class Kind : std::uint8_t { Other, InvalidPointer, OutOfMemory };

  /// Call it in a handler.
  static Failure of_current_exception(int rank) noexcept;
  /// A long cause is cut.
  static Failure of(int rank, std::string_view cause, Kind kind = Kind::Other) noexcept;

  std::string_view cause() const { return text.data(); }
  /// Whether the rank takes no part in that exchange. The first is 1.
  bool misses(std::uint64_t exchange) const { return exchange >= first_missed; }

  int rank = 0;  ///< where it began
  Kind kind = Kind::Other;
  /// The rank has abandoned rounds of a bound exchange, as opposed to ending it between two rounds.
  bool gave_up = false;
  std::array<char, 1010> text = {};
  /// If not zero, the rank has done its part of all exchanges before this one.
  std::uint64_t first_missed = 0;
};

/// What a rank throws when the peer that it waits for has failed. It passes the first cause on unchanged.
class PeerFailed : public Error {
 public:
  explicit PeerFailed(const Failure& failure);
  const Failure& failure() const { return failure_; }

 private:
  Failure failure_;
};

}  // namespace twinmem::mpi::detail

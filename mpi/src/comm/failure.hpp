#pragma once

#include <array>
#include <cstdint>
#include <string>
#include <string_view>

#include <twinmem/error.hpp>

namespace twinmem::mpi::detail {

/// Says why a rank has failed or stopped. A `Failure` can be made, kept and sent when no memory is left.
struct Failure {
  enum class Kind : std::uint8_t { Other, InvalidPointer, OutOfMemory };

  /// Describes the exception that the caller is handling.
  static Failure of_current_exception(int rank) noexcept;
  /// A cause that does not fit in `text` is cut short.
  static Failure of(int rank, std::string_view cause, Kind kind = Kind::Other) noexcept;

  std::string_view cause() const { return text.data(); }
  /// Returns true if the rank takes no part in that round of its exchange. Rounds count from 1.
  bool misses(std::uint64_t round) const { return round >= first_missed; }
  /// Throws the exception that belongs to `kind`, with that message.
  [[noreturn]] void throw_as(const std::string& message) const;

  int rank = 0;  ///< is the rank on which the failure began
  Kind kind = Kind::Other;
  /// The rank has abandoned a round of a bound exchange, as opposed to stopping between two rounds.
  bool aborted = false;
  /// The rank has failed inside a collective call, and will take part in that call's next agreement.
  bool joins_agreement = false;
  std::array<char, 1009> text = {};
  /// The rank has done its part of every round before this one. Zero says nothing about any round.
  std::uint64_t first_missed = 0;
};

/// A rank throws this when a peer that it waits for has failed. The first cause is passed on unchanged.
class PeerFailed : public Error {
 public:
  explicit PeerFailed(const Failure& failure);
  const Failure& failure() const { return failure_; }

 private:
  Failure failure_;
};

}  // namespace twinmem::mpi::detail

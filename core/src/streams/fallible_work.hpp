#pragma once

#include <cstdint>
#include <optional>
#include <string_view>
#include <vector>

#include "backend/stream_ref.hpp"
#include "base/interface.hpp"

namespace twinmem::detail {

/// Stands for work on streams that can fail without the driver knowing, such as an exchange whose peer is
/// gone. The stream then goes on with wrong values. The work is queued in rounds, which count from 1 and end
/// in order.
class FallibleWork : public Interface {
 public:
  enum class Outcome : std::uint8_t { Unknown, Right, Wrong };
  using Poll = void (*)() noexcept;

  /// This number stands for every round that will ever be queued.
  static constexpr std::uint64_t all_rounds = ~std::uint64_t{0};

  /// Returns the outcome of the rounds up to `round`. It calls neither the driver nor the rest of the core.
  virtual Outcome outcome_of(std::uint64_t round) const noexcept = 0;
  /// Returns null if this work always records a failure before its stream goes on. Otherwise it returns a
  /// function that updates the outcomes of all work of this type, which a wait must call.
  virtual Poll poll() const noexcept { return nullptr; }

  // These two may be called only once a round is wrong.
  virtual std::string_view cause() const noexcept = 0;
  [[noreturn]] virtual void throw_failure() const = 0;

 private:
  friend class StreamFailures;

  /// Names the latest round that one stream's results depend on.
  struct Queued {
    StreamId stream;
    std::uint64_t round;
  };

  bool is_reported(std::uint64_t round) const { return reported_ >= round; }
  bool precedes_an_error(std::uint64_t round) const { return before_latest_error_ >= round; }
  /// Returns true if no call throws that round's failure any more.
  bool is_no_longer_thrown(std::uint64_t round) const { return !owned_ && is_reported(round); }

  // The lock of `StreamFailures` guards these.
  std::vector<Queued> queued_;
  // The program has been told that the results of the rounds up to this one are wrong.
  std::optional<std::uint64_t> reported_;
  // Some call has thrown since the rounds up to this one were queued, so their failure ends no process.
  std::optional<std::uint64_t> before_latest_error_;
  bool listed_ = false;
  bool owned_ = true;  // The program still has an object for this work.
};

}  // namespace twinmem::detail

#include "streams/stream_failures.hpp"

#include <fmt/core.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <cstdio>
#include <cstdlib>
#include <exception>
#include <iostream>
#include <optional>

#include <twinmem/error.hpp>

namespace twinmem::detail {
namespace {

using Outcome = FallibleWork::Outcome;

/// Holds an exception from a host function, which was caught where the stream ran that function.
class CaughtException final : public FallibleWork {
 public:
  CaughtException(std::string_view context, std::string_view cause) {
    fmt::format_to_n(text_.data(), text_.size() - 1, "{}: {}", context, cause);
  }

  /// Host work has no round numbers, and may throw after an event has taken its snapshot. `check` therefore
  /// looks for this number on the snapshot's stream.
  static constexpr std::uint64_t round = 0;

  Outcome outcome_of(std::uint64_t /*round*/) const noexcept override { return Outcome::Wrong; }
  std::string_view cause() const noexcept override { return text_.data(); }
  [[noreturn]] void throw_failure() const override { throw Error(fmt::format("twinmem: {}", cause())); }

 private:
  std::array<char, 1024> text_ = {};
};

bool same_stream(StreamId one, StreamId other) {
  return one == other || one == any_stream || other == any_stream;
}

/// The message goes to standard error and not to the warning handler, which could hide it.
void print_unreported(std::string_view cause) noexcept {
  constexpr std::string_view prefix = "twinmem: ";
  if (cause.starts_with(prefix)) cause.remove_prefix(prefix.size());
  std::cout.flush();
  static_cast<void>(std::fflush(nullptr));
  static_cast<void>(std::fprintf(  // NOLINT(*-vararg): it needs no memory
      stderr, "twinmem: the process fails, because results are wrong and no call has thrown: %.*s\n",
      static_cast<int>(cause.size()), cause.data()));
}

void fail_process_for(const std::shared_ptr<FallibleWork>& work) noexcept {
  if (work) fail_process(work->cause());
}

}  // namespace

void fail_process(std::string_view cause) noexcept {
  print_unreported(cause);
  std::_Exit(EXIT_FAILURE);  // Other threads may be running, so no exit handler is called.
}

void StreamFailures::add_locked(const std::shared_ptr<FallibleWork>& work, std::uint64_t round,
                                StreamId stream) {
  if (!watches_exit_) {
    static const pid_t process = getpid();  // A child of `fork` has none of this process's results.
    const auto handler = [](int status, void* self) {
      if (getpid() == process) static_cast<StreamFailures*>(self)->end_process(status);
    };
    if (on_exit(handler, this) != 0) throw std::bad_alloc();
    watches_exit_ = true;
  }
  if (!work->listed_) {
    if (pending_.size() >= drop_at_size_) drop_finished();
    pending_.push_back(work);
    work->listed_ = true;
    any_pending_ = true;
  }
  std::vector<Queued>& queued = work->queued_;
  const auto found = std::ranges::find(queued, stream, &Queued::stream);
  if (found == queued.end()) {
    std::erase_if(queued, [&](const Queued& old) { return work->outcome_of(old.round) == Outcome::Right; });
    queued.push_back({stream, round});
  } else if (round > found->round) {
    *found = {stream, round};
  }
}

void StreamFailures::drop_finished() noexcept {
  std::erase_if(pending_, [](const std::shared_ptr<FallibleWork>& work) {
    std::erase_if(work->queued_, [&](const Queued& queued) {
      return work->is_no_longer_thrown(queued.round) || work->outcome_of(queued.round) == Outcome::Right;
    });
    work->listed_ = !work->queued_.empty();
    return !work->listed_;
  });
  drop_at_size_ = 16 + (2 * pending_.size());
  any_pending_ = !pending_.empty();
}

/// One failure usually brings down other exchanges. Those of the same streams count as reported too. Those of
/// other streams are still thrown by a wait, but the program may destroy them while it handles this error.
void StreamFailures::mark_reported(const FallibleWork& work) noexcept {
  for (const auto& other : pending_) {
    for (const Queued& queued : other->queued_) {
      // Rounds that nobody counts may be launched long after this error.
      if (queued.round == FallibleWork::all_rounds && other->outcome_of(queued.round) != Outcome::Wrong)
        continue;
      other->before_latest_error_ = std::max(other->before_latest_error_.value_or(0), queued.round);
      const auto shares_stream = [&](const Queued& failed) {
        return same_stream(failed.stream, queued.stream);
      };
      if (std::ranges::any_of(work.queued_, shares_stream))
        other->reported_ = std::max(other->reported_.value_or(0), queued.round);
    }
  }
}

template <class Filter>
std::shared_ptr<FallibleWork> StreamFailures::take_failure(const Filter& counts) noexcept {
  const Lock lock(mutex_);
  drop_finished();
  std::shared_ptr<FallibleWork> first;
  for (const auto& work : pending_) {
    const auto wrong = std::ranges::find_if(work->queued_, [&](const Queued& queued) {
      return counts(*work, queued) && work->outcome_of(queued.round) == Outcome::Wrong;
    });
    if (wrong == work->queued_.end()) continue;
    if (!first) first = work;
    if (!work->is_reported(wrong->round)) mark_reported(*work);
  }
  return first;
}

void StreamFailures::add(const std::shared_ptr<FallibleWork>& work, std::uint64_t round, StreamId stream) {
  const Lock lock(mutex_);
  add_locked(work, round, stream);
}

void StreamFailures::add_exception(StreamId stream, std::string_view context, std::string_view cause) noexcept
    try {
  const std::shared_ptr<FallibleWork> caught = std::make_shared<CaughtException>(context, cause);
  caught->owned_ = false;
  const Lock lock(mutex_);
  // Work that throws at every step would otherwise fill the list.
  const bool known = std::ranges::any_of(pending_, [&](const auto& work) {
    return std::ranges::any_of(work->queued_, [&](const Queued& queued) {
      return queued.stream == stream && queued.round == CaughtException::round &&
             !work->is_reported(queued.round);
    });
  });
  if (!known) add_locked(caught, CaughtException::round, stream);
} catch (const std::bad_alloc&) {
  fail_process(cause);
}

void StreamFailures::inherit(StreamId earlier, StreamId later) {
  const Lock lock(mutex_);
  for (const auto& work : pending_) {
    std::optional<std::uint64_t> latest;
    for (const Queued& queued : work->queued_) {
      if (same_stream(queued.stream, earlier) && !work->is_no_longer_thrown(queued.round))
        latest = std::max(latest.value_or(0), queued.round);
    }
    if (latest) add_locked(work, *latest, later);  // The work is listed, so `pending_` stays as it is.
  }
}

void StreamFailures::inherit(const Snapshot& earlier, StreamId later) {
  const Lock lock(mutex_);
  for (const auto& [work, number] : earlier.rounds) {
    if (!work->is_no_longer_thrown(number)) add_locked(work, number, later);
  }
}

void StreamFailures::take_snapshot(StreamId stream, Snapshot& snapshot) {
  snapshot.stream = stream;
  snapshot.rounds.clear();
  if (!any_pending()) return;
  const Lock lock(mutex_);
  drop_finished();
  for (const auto& work : pending_) {
    for (const Queued& queued : work->queued_) {
      if (same_stream(queued.stream, stream)) snapshot.rounds.push_back({work, queued.round});
    }
  }
}

void StreamFailures::check(StreamId stream) {
  FallibleWork::Poll poll = nullptr;
  const auto on_stream = [&](const FallibleWork& work, const Queued& queued) {
    if (!same_stream(queued.stream, stream)) return false;
    if (poll == nullptr) poll = work.poll();
    return true;
  };
  std::shared_ptr<FallibleWork> failed = take_failure(on_stream);
  if (!failed && poll != nullptr) {
    poll();
    failed = take_failure(on_stream);
  }
  if (failed) failed->throw_failure();
}

void StreamFailures::check(const Snapshot& snapshot) {
  for (const auto& [work, number] : snapshot.rounds) {
    if (work->poll() != nullptr && work->outcome_of(number) == Outcome::Unknown) work->poll()();
    if (work->outcome_of(number) != Outcome::Wrong) continue;
    const Lock lock(mutex_);
    if (work->is_no_longer_thrown(number)) continue;
    mark_reported(*work);
    work->throw_failure();
  }
  if (snapshot.stream == no_stream || !any_pending()) return;
  const std::shared_ptr<FallibleWork> failed = take_failure([&](const FallibleWork&, const Queued& queued) {
    return queued.round == CaughtException::round && same_stream(queued.stream, snapshot.stream);
  });
  if (failed) failed->throw_failure();
}

void StreamFailures::check_disowned() {
  if (!any_pending()) return;
  const auto disowned = [](const FallibleWork& work, const Queued& queued) {
    return !work.owned_ && !work.precedes_an_error(queued.round);
  };
  if (const std::shared_ptr<FallibleWork> failed = take_failure(disowned)) failed->throw_failure();
}

void StreamFailures::set_reported(const FallibleWork& work) noexcept {
  const Lock lock(mutex_);
  mark_reported(work);
}

void StreamFailures::disown(FallibleWork& work) noexcept {
  Lock lock(mutex_);
  work.owned_ = false;
  // `take_failure` reads all pending work, which would make destroying many exchanges quadratic.
  const bool unreported = std::ranges::any_of(work.queued_, [&](const Queued& queued) {
    return !work.precedes_an_error(queued.round) && work.outcome_of(queued.round) == Outcome::Wrong;
  });
  lock.unlock();
  if (!unreported || std::uncaught_exceptions() != 0) return;
  fail_process_for(take_failure([&](const FallibleWork& other, const Queued&) { return &other == &work; }));
}

void StreamFailures::end_stream(StreamId stream) noexcept {
  if (!any_pending() || std::uncaught_exceptions() != 0) return;
  fail_process_for(take_failure([&](const FallibleWork& work, const Queued& queued) {
    return !work.owned_ && queued.stream == stream && !work.precedes_an_error(queued.round);
  }));
}

void StreamFailures::end_process(int status) noexcept {
  const std::shared_ptr<FallibleWork> failed = take_failure(
      [](const FallibleWork& work, const Queued& queued) { return !work.precedes_an_error(queued.round); });
  if (!failed) return;
  print_unreported(failed->cause());
  // When `exit` is called from an exit handler, the C library still runs the remaining handlers, which flush
  // the program's files, and then uses the new status.
  if (status == 0) std::exit(EXIT_FAILURE);
}

}  // namespace twinmem::detail

#pragma once

#include <chrono>
#include <cstddef>
#include <deque>
#include <exception>
#include <memory>
#include <mutex>
#include <string>
#include <string_view>
#include <unordered_set>

#include "base/locks.hpp"
#include "base/settings.hpp"
#include "streams/streams.hpp"

namespace twinmem::detail {

/// A trace in Chrome's JSON format. It goes to its file in pieces, after each of which the file is complete.
/// Thread-safe.
class Timeline {
 public:
  struct Span {
    std::string_view name;  ///< a literal
    std::string label;
    std::size_t bytes = 0;
    Clock::time_point begin, end;  ///< on the host
    StreamId stream = no_stream;
    std::unique_ptr<Timestamp> begun, ended;  ///< on the stream
  };

  /// Throws `Error` if the file cannot be written. Among several ranks, its name gets this one's number.
  Timeline(Backend& backend, const std::string& path, Launch launch);
  Timeline(const Timeline&) = delete;
  Timeline& operator=(const Timeline&) = delete;
  ~Timeline();

  Backend& backend() const { return backend_; }

  void add(Span span) noexcept;
  void count_memory(std::size_t live_bytes, std::size_t reserved_bytes) noexcept;
  /// Work that a stream has not finished yet is shown when it was submitted.
  void flush() noexcept;
  /// Writes nothing more, so that another can have the file.
  void stop() noexcept;

 private:
  template <class Work>
  void writing(const Work& work) noexcept;
  void append(const std::string& event);
  void append(const Span& span, long track, Clock::time_point begin, Clock::time_point end);
  void append_finished(std::size_t most_waiting);
  double microseconds(Clock::time_point time) const;
  void write_out();

  Backend& backend_;
  std::string path_;
  int rank_;
  int process_;
  int file_;
  Clock::time_point start_ = Clock::now();
  Mutex<LockRank::Timeline> mutex_;
  std::string buffer_;
  std::deque<Span> waiting_;
  std::unordered_set<StreamId> named_streams_;
  bool stopped_ = false;
};

}  // namespace twinmem::detail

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

/// Writes a trace in Chrome's JSON format. The file is written in pieces, and is valid JSON after each one.
/// The class is thread-safe.
class Timeline {
 public:
  struct Span {
    std::string_view name;  ///< It must be a string literal.
    std::string label;
    std::size_t bytes = 0;
    Clock::time_point begin, end;  ///< They are the times on the host.
    StreamId stream = no_stream;
    std::unique_ptr<Timestamp> begun, ended;  ///< They give the times on the stream.
  };

  /// Throws `Error` if the file cannot be written. With several ranks, this rank's number is added to the
  /// file's name.
  Timeline(Backend& backend, const std::string& path, LauncherRank launch);
  Timeline(const Timeline&) = delete;
  Timeline& operator=(const Timeline&) = delete;
  ~Timeline();

  Backend& backend() const { return backend_; }

  void add(Span span) noexcept;
  void add_memory_counters(std::size_t live_bytes, std::size_t reserved_bytes) noexcept;
  /// Writes everything to the file. Work that a stream has not finished is shown at the time of its
  /// submission.
  void flush() noexcept;
  /// Stops all writing, so that another `Timeline` can take over the file.
  void stop() noexcept;

 private:
  template <class Work>
  void write_or_stop(const Work& work) noexcept;
  void append(const std::string& event);
  void append(const Span& span, long track, Clock::time_point begin, Clock::time_point end);
  void append_finished(std::size_t most_unfinished);
  double microseconds(Clock::time_point time) const;
  void write_buffer();

  Backend& backend_;
  std::string path_;
  int rank_;
  int process_;
  int file_;
  Clock::time_point start_ = Clock::now();
  Mutex<LockRank::Timeline> mutex_;
  std::string buffer_;
  std::deque<Span> unfinished_spans_;
  std::unordered_set<StreamId> named_streams_;
  bool stopped_ = false;
};

}  // namespace twinmem::detail

#include "trace/timeline.hpp"

#include <fcntl.h>
#include <fmt/core.h>
#include <unistd.h>

#include <cerrno>
#include <filesystem>
#include <system_error>

#include "base/json.hpp"
#include "base/sizes.hpp"
#include "base/warnings.hpp"
#include "streams/trace_span.hpp"

namespace twinmem::detail {
namespace {

constexpr std::string_view json_suffix = "\n]}\n";
constexpr long first_stream_track = 1L << 30U;

std::string path_for(const std::string& path, LauncherRank launch) {
  std::error_code ignored;
  if (launch.ranks <= 1 || std::filesystem::is_character_file(path, ignored)) return path;
  std::filesystem::path numbered = path;
  return numbered.replace_extension(fmt::format(".{}{}", launch.rank, numbered.extension().string()));
}

std::string last_error() { return std::generic_category().message(errno); }

}  // namespace

Timeline::Timeline(Backend& backend, const std::string& path, LauncherRank launch)
    : backend_(backend),
      path_(path_for(path, launch)),
      rank_(launch.rank),
      process_(getpid()),
      file_(open(path_.c_str(), O_WRONLY | O_CREAT | O_TRUNC | O_CLOEXEC, 0666)) {
  try {
    if (file_ < 0) throw Error(last_error());
    const Json title = {{"name", "process_name"},
                        {"ph", "M"},
                        {"pid", rank_},
                        {"args", {{"name", fmt::format("rank {}", rank_)}}}};
    buffer_ = "{\"traceEvents\":[\n" + text_of(title);
    write_buffer();
  } catch (const std::exception& error) {
    if (file_ >= 0) close(file_);
    throw Error(fmt::format("twinmem: TWINMEM_TRACE: cannot write '{}': {}", path_, error.what()));
  }
}

Timeline::~Timeline() { close(file_); }

void Timeline::write_buffer() {
  buffer_ += json_suffix;
  for (std::string_view rest = buffer_; !rest.empty();) {
    const ssize_t written = write(file_, rest.data(), rest.size());
    if (written < 0 && errno != EINTR) throw Error(last_error());
    rest.remove_prefix(static_cast<std::size_t>(std::max<ssize_t>(written, 0)));
  }
  buffer_.clear();
  if (lseek(file_, -static_cast<off_t>(json_suffix.size()), SEEK_CUR) < 0 && errno == ESPIPE)
    throw Error("it is not a file");
}

template <class Work>
void Timeline::write_or_stop(const Work& work) noexcept {
  if (getpid() != process_) return;  // A child of `fork` shares the file, and must not write to it.
  std::unique_lock lock(mutex_);
  if (stopped_) return;
  try {
    work();
  } catch (const std::exception& error) {
    stopped_ = true;
    lock.unlock();
    warn("the trace ends here", error.what());
  }
}

void Timeline::stop() noexcept {
  const std::scoped_lock lock(mutex_);
  stopped_ = true;
}

void Timeline::append(const std::string& event) {
  buffer_.append(",\n").append(event);
  if (buffer_.size() >= 64 * kib) write_buffer();
}

double Timeline::microseconds(Clock::time_point time) const {
  return static_cast<double>(std::chrono::nanoseconds(time - start_).count()) / 1000;
}

void Timeline::append(const Span& span, long track, Clock::time_point begin, Clock::time_point end) {
  Json event = {
      {"name", span.label.empty() ? std::string(span.name) : fmt::format("{} {}", span.name, span.label)},
      {"cat", span.name},
      {"ph", "X"},
      {"ts", microseconds(begin)},
      {"dur", microseconds(start_ + (std::max(begin, end) - begin))},
      {"pid", rank_},
      {"tid", track}};
  if (!span.label.empty()) event["args"]["label"] = span.label;
  if (span.bytes != 0) event["args"]["bytes"] = span.bytes;
  append(text_of(event));
}

void Timeline::append_finished(std::size_t most_unfinished) {
  for (; !unfinished_spans_.empty(); unfinished_spans_.pop_front()) {
    const Span& span = unfinished_spans_.front();
    const std::optional<Clock::time_point> end = span.ended->time();
    if (!end && unfinished_spans_.size() <= most_unfinished) return;
    const std::optional<Clock::time_point> begin = end ? span.begun->time() : std::nullopt;
    const long track = first_stream_track + static_cast<long>(span.stream % first_stream_track);
    if (named_streams_.size() == 4096) named_streams_.clear();
    if (named_streams_.insert(span.stream).second) {
      const std::string name = fmt::format("stream {}", span.stream);
      append(text_of({{"name", "thread_name"},
                      {"ph", "M"},
                      {"pid", rank_},
                      {"tid", track},
                      {"args", {{"name", name}}}}));
    }
    append(span, track, begin.value_or(span.begin), begin ? *end : span.end);
  }
}

void Timeline::add(Span span) noexcept {
  write_or_stop([&] {
    append(span, gettid(), span.begin, span.end);
    if (span.ended) unfinished_spans_.push_back(std::move(span));
    append_finished(4096);
  });
}

void Timeline::add_memory_counters(std::size_t live_bytes, std::size_t reserved_bytes) noexcept {
  write_or_stop([&] {
    for (const auto& [name, bytes] : {std::pair("live", live_bytes), std::pair("reserved", reserved_bytes)}) {
      append(text_of({{"name", name},
                      {"ph", "C"},
                      {"ts", microseconds(Clock::now())},
                      {"pid", rank_},
                      {"args", {{"bytes", bytes}}}}));
    }
  });
}

void Timeline::flush() noexcept {
  write_or_stop([&] {
    append_finished(0);
    write_buffer();
  });
}

struct TraceSpan::Open {
  Timeline& timeline;
  NativeStream stream;
  Timeline::Span span;
};

// A span that cannot be made is left out. If the device has failed, the traced work reports that itself.
void TraceSpan::begin(Timeline& timeline, std::string_view name, std::string_view label, std::size_t bytes,
                      const StreamRef& stream) noexcept {
  try {
    // Captured work does not run now, and shows as part of each launch of its graph.
    const StreamRef timed = stream.captured ? StreamRef{} : stream;
    auto open = std::make_unique<Open>(
        Open{timeline, timed.native, {name, std::string(label), bytes, {}, {}, timed.id, {}, {}}});
    if (timed) open->span.begun = timeline.backend().profiler().record_timestamp(timed.native);
    timeline.backend().profiler().push_range(label.empty() ? std::string(name)
                                                           : fmt::format("{} {}", name, label));
    open->span.begin = Clock::now();
    open_ = open.release();
  } catch (const std::exception&) {  // NOLINT(bugprone-empty-catch)
  }
}

void TraceSpan::end() noexcept {
  const std::unique_ptr<Open> open(open_);
  open->span.end = Clock::now();
  open->timeline.backend().profiler().pop_range();
  try {
    if (open->span.begun)
      open->span.ended = open->timeline.backend().profiler().record_timestamp(open->stream);
  } catch (const std::exception&) {  // NOLINT(bugprone-empty-catch)
  }
  open->timeline.add(std::move(open->span));
}

}  // namespace twinmem::detail

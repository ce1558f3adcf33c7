#include "profile/page_file.hpp"

#include <fcntl.h>
#include <fmt/core.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <filesystem>
#include <sstream>
#include <system_error>
#include <thread>

#include <twinmem/error.hpp>

#include "profile/page_template.hpp"

namespace twinmem::detail {
namespace {

constexpr std::string_view before_mark = "<!DOCTYPE html><!-- twinmem job ";
/// One digit follows this text in the first line. It counts the failed ranks that may yet keep their details.
constexpr std::string_view before_places = " places ";
constexpr std::size_t longest_first_line = 128;
constexpr std::size_t enough_for_details = 256 * kib;
constexpr std::string_view end_of_record = "</script>\n";

[[noreturn]] void throw_last_error() { throw Error(std::generic_category().message(errno)); }

Job::Mark mark_in(const std::string& start_of_page) {
  Job::Mark mark;
  if (start_of_page.starts_with(before_mark))
    std::istringstream(start_of_page.substr(before_mark.size())) >> mark.id >> mark.made_at;
  return mark;
}

}  // namespace

/// Opens the file for appending, and holds its lock. The kernel ends the lock if the process dies.
class PageFile::LockedFile {
 public:
  explicit LockedFile(const std::string& path)
      : file_(open(path.c_str(), O_RDWR | O_CREAT | O_APPEND | O_CLOEXEC, 0666)) {
    if (file_ < 0) throw_last_error();
    // A file system may have no locks, and a holder may be stopped. The rank then relies on `O_APPEND` alone.
    using namespace std::chrono_literals;
    const auto deadline = std::chrono::steady_clock::now() + 10s;
    for (auto pause = 100us; !set_lock(F_WRLCK); pause = std::min(2 * pause, 50'000us)) {
      if ((errno != EAGAIN && errno != EACCES) || std::chrono::steady_clock::now() > deadline) break;
      std::this_thread::sleep_for(pause);
    }
  }
  LockedFile(const LockedFile&) = delete;
  LockedFile& operator=(const LockedFile&) = delete;
  ~LockedFile() {
    set_lock(F_UNLCK);  // A child of `fork` may share the descriptor, and would keep the lock.
    close(file_);
  }

  std::size_t size() const {
    struct stat status = {};
    if (fstat(file_, &status) != 0) throw_last_error();
    if (!S_ISREG(status.st_mode)) throw Error("it is not a regular file");
    return static_cast<std::size_t>(status.st_size);
  }

  std::string read(std::size_t offset, std::size_t most) const {
    std::string text(std::min(most, size()), '\0');
    for (std::size_t done = 0; done < text.size();) {
      const ssize_t count = pread(file_, &text[done], text.size() - done, static_cast<off_t>(offset + done));
      if (count < 0 && errno != EINTR) throw_last_error();
      if (count == 0) text.resize(done);
      done += static_cast<std::size_t>(std::max<ssize_t>(count, 0));
    }
    return text;
  }

  void write(std::string_view text) const {
    while (!text.empty()) {
      const ssize_t count = ::write(file_, text.data(), text.size());
      if (count < 0 && errno != EINTR) throw_last_error();
      text.remove_prefix(static_cast<std::size_t>(std::max<ssize_t>(count, 0)));
    }
  }

  /// The object no longer appends after this call.
  void overwrite(std::size_t offset, std::string_view text) const {
    if (fcntl(file_, F_SETFL, 0) != 0 || lseek(file_, static_cast<off_t>(offset), SEEK_SET) < 0)
      throw_last_error();
    write(text);
  }

  void clear() const {
    if (ftruncate(file_, 0) != 0) throw_last_error();
  }

 private:
  bool set_lock(short type) const {
    struct flock whole_file = {};
    whole_file.l_type = type;
    whole_file.l_whence = SEEK_SET;
    return fcntl(file_, F_OFD_SETLK, &whole_file) == 0;
  }

  int file_;
};

template <class Work>
void PageFile::with_page(const Work& work) {
  try {
    const LockedFile file(path_);
    const Job::Mark mark = mark_in(file.read(0, longest_first_line));
    if (launch_.ranks <= 1 || !job_.has_made(mark)) {
      const Job::Mark own = job_.new_mark();
      file.clear();
      file.write(fmt::format("{}{} {}{}{} -->\n{}", before_mark, own.id, own.made_at, before_places,
                             kept_for_failures / enough_for_details, page_template()));
      line_.reset();
      used_bytes_ = 0;
    }
    work(file);
  } catch (const Error& error) {
    throw Error(fmt::format("twinmem: TWINMEM_PROFILE: cannot write '{}': {}", path_, error.what()));
  }
}

// The path is made absolute, since the program may change its directory.
PageFile::PageFile(const std::string& path, LauncherRank launch)
    : path_(std::filesystem::absolute(path)), launch_(launch), keeps_details_(launch.rank == 0) {
  with_page([](const LockedFile& /*file*/) {});
}

std::size_t PageFile::unused_room() const {
  constexpr std::size_t for_equal_shares = 8 * mib;
  constexpr int ranks_if_unknown = 256;
  const int ranks = launch_.knows_ranks ? launch_.ranks : std::max(launch_.ranks, ranks_if_unknown);
  const std::size_t equal = for_equal_shares / static_cast<std::size_t>(std::max(ranks, 1));
  const std::size_t share = keeps_details_ ? std::max(equal, enough_for_details) : equal;
  return share - std::min(share, used_bytes_ + start_of_record().size() + end_of_record.size());
}

std::size_t PageFile::claim_room(bool has_failed) {
  if (launch_.ranks <= 1) used_bytes_ = 0;  // A lone rank writes the whole page anew.
  if (has_failed && !keeps_details_) {
    with_page([&](const LockedFile& file) {
      const std::string start = file.read(0, longest_first_line);
      const std::size_t found = start.find(before_places);
      if (found == std::string::npos) return;
      const std::size_t digit = found + before_places.size();
      keeps_details_ = start[digit] > '0';
      if (keeps_details_) file.overwrite(digit, std::to_string(start[digit] - '1'));
    });
  }
  return std::max(unused_room(), line_ ? line_->room : 0);
}

std::string PageFile::start_of_record() const {
  return fmt::format(R"(<script type="application/json" data-rank="{}">)", launch_.rank);
}

void PageFile::put(std::string_view record, bool has_failed) {
  const std::string start = start_of_record();
  const auto line_with = [&](std::size_t room) {
    return fmt::format("{}{}{}{}", start, record, std::string(room - record.size(), ' '), end_of_record);
  };
  with_page([&](const LockedFile& file) {
    if (line_ && record.size() <= line_->room && file.read(line_->offset, start.size()) == start)
      return file.overwrite(line_->offset, line_with(line_->room));
    // The spare room lets a rank's record at exit replace the one from `finalize`. If a record has outgrown
    // its line, that line stays, and the page shows the later one. A rank that survives a failure may run on
    // for long, so it takes more, and all that it has left if that would not make a larger line.
    std::size_t room = record.size() + (has_failed ? record.size() : record.size() / 8) + 256;
    if (room > unused_room() / (has_failed ? 2 : 1)) room = std::max(record.size(), unused_room());
    const std::string line = line_with(room);
    const std::size_t offset = file.size();
    if (offset + line.size() > most_bytes - (has_failed ? 0 : kept_for_failures)) return;
    file.write(line);
    line_ = {offset, room};
    used_bytes_ += line.size();
  });
}

}  // namespace twinmem::detail

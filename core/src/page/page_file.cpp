#include "page/page_file.hpp"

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

#include "page/page_template.hpp"

namespace twinmem::detail {
namespace {

constexpr std::string_view before_mark = "<!DOCTYPE html><!-- twinmem job ";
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

  std::string first_bytes(std::size_t most) const {
    std::string text(std::min(most, size()), '\0');
    for (std::size_t done = 0; done < text.size();) {
      const ssize_t count = pread(file_, &text[done], text.size() - done, static_cast<off_t>(done));
      if (count < 0 && errno != EINTR) throw_last_error();
      if (count == 0) text.resize(done);
      done += static_cast<std::size_t>(std::max<ssize_t>(count, 0));
    }
    return text;
  }

  void append(std::string_view text) const {
    while (!text.empty()) {
      const ssize_t count = ::write(file_, text.data(), text.size());
      if (count < 0 && errno != EINTR) throw_last_error();
      text.remove_prefix(static_cast<std::size_t>(std::max<ssize_t>(count, 0)));
    }
  }

  void cut_to(std::size_t bytes) const {
    if (ftruncate(file_, static_cast<off_t>(bytes)) != 0) throw_last_error();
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
    const Job::Mark mark = mark_in(file.first_bytes(2 * before_mark.size() + 32));
    if (launch_.ranks <= 1 || !job_.has_made(mark)) {
      const Job::Mark own = job_.new_mark();
      file.cut_to(0);
      file.append(fmt::format("{}{} {} -->\n{}", before_mark, own.id, own.made_at, page_template()));
      has_record_ = false;
    }
    work(file);
  } catch (const Error& error) {
    throw Error(fmt::format("twinmem: TWINMEM_PROFILE: cannot write '{}': {}", path_, error.what()));
  }
}

// The path is made absolute, since the program may change its directory.
PageFile::PageFile(const std::string& path, LauncherRank launch)
    : path_(std::filesystem::absolute(path)), launch_(launch) {
  with_page([](const LockedFile& /*file*/) {});
}

std::size_t PageFile::share(bool has_failed) const {
  constexpr std::size_t enough_for_details = 256 * kib;
  constexpr std::size_t for_equal_shares = 8 * mib;
  constexpr int ranks_if_unknown = 256;
  const int ranks = launch_.knows_ranks ? launch_.ranks : std::max(launch_.ranks, ranks_if_unknown);
  const std::size_t equal = for_equal_shares / static_cast<std::size_t>(std::max(ranks, 1));
  return (has_failed || launch_.rank == 0 ? std::max(equal, enough_for_details) : equal) -
         std::min(equal, start_of_record().size() + end_of_record.size());
}

std::string PageFile::start_of_record() const {
  return fmt::format(R"(<script type="application/json" data-rank="{}">)", launch_.rank);
}

void PageFile::remove_own_record(const LockedFile& file) const {
  const std::string page = file.first_bytes(most_bytes);
  const std::size_t start = page.rfind(start_of_record());
  const std::size_t end = page.find('\n', start);
  if (end == std::string::npos) return;
  file.cut_to(start);
  file.append(std::string_view(page).substr(end + 1));
}

void PageFile::put(std::string_view record, bool has_failed) {
  const std::string line = fmt::format("{}{}{}", start_of_record(), record, end_of_record);
  with_page([&](const LockedFile& file) {
    // The page shows a rank's last record. A rank that is killed while it removes its earlier one loses those
    // of other ranks, so it does that only once the room matters.
    if (has_record_ && file.size() > mib / 2) remove_own_record(file);
    has_record_ = file.size() + line.size() <= most_bytes - (has_failed ? 0 : kept_for_failures);
    if (has_record_) file.append(line);
  });
}

}  // namespace twinmem::detail

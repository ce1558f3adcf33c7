#pragma once

#include <chrono>
#include <cstdint>
#include <functional>
#include <mutex>
#include <optional>
#include <string>

#include <twinmem/report.hpp>

#include "base/settings.hpp"
#include "profile/page_file.hpp"

namespace twinmem::detail {

/// Says why a rank writes its part of the page.
enum class Ending : std::uint8_t {
  Finished,     ///< The program has called `finalize`, or is exiting.
  OutOfMemory,  ///< An allocation has failed, and the program may not survive that.
  Aborted,      ///< The program has called `MPI_Abort`.
  Terminated    ///< The process has received `SIGTERM`.
};

/// Puts this rank's report on the page that `Config::profile` names. It makes no MPI call, and waits for no
/// other rank. The class is thread-safe.
class ProfilePage {
 public:
  /// Throws `Error` if the file cannot be written. `snapshot` must not wait for the device, and any thread
  /// may call it.
  ProfilePage(const std::string& path, LauncherRank launch, std::function<Report()> snapshot);
  ProfilePage(const ProfilePage&) = delete;
  ProfilePage& operator=(const ProfilePage&) = delete;
  ~ProfilePage();

  /// Replaces what this rank has written before. A failure gives a warning. The caller must hold none of
  /// twinmem's locks. A failed allocation is skipped if many have come just before it, unless it `is_urgent`.
  void write(Ending ending, bool is_urgent = false) noexcept;

 private:
  using Clock = std::chrono::steady_clock;

  /// A program may catch `OutOfMemory` in a loop, so only its first failures are all written.
  bool is_too_soon(Ending ending);

  LauncherRank launch_;
  std::function<Report()> snapshot_;
  int process_;
  std::mutex mutex_;  // It is taken before any of twinmem's other locks.
  PageFile file_;
  std::optional<Ending> latest_;
  int failures_ = 0;
  std::optional<std::size_t> allocations_at_failure_;
  Clock::time_point next_failure_;
};

}  // namespace twinmem::detail

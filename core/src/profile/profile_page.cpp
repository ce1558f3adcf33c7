#include "profile/profile_page.hpp"

#include <unistd.h>

#include <array>
#include <utility>

#include "base/warnings.hpp"
#include "profile/rank_record.hpp"
#include "profile/termination.hpp"

namespace twinmem::detail {

ProfilePage::ProfilePage(const std::string& path, LauncherRank launch, std::function<Report()> snapshot)
    : launch_(launch), snapshot_(std::move(snapshot)), process_(getpid()), file_(path, launch) {
  run_before_termination([this] { write(Ending::Terminated); });
}

ProfilePage::~ProfilePage() {
  or_warn("ending the profile", [] { run_before_termination({}); });
}

bool ProfilePage::is_too_soon(Ending ending) {
  constexpr int always_written = 8;
  if (ending != Ending::OutOfMemory) return false;
  if (failures_ == always_written) return Clock::now() < next_failure_;
  ++failures_;
  return false;
}

void ProfilePage::write(Ending ending, bool is_urgent) noexcept {
  if (getpid() != process_) return;  // A child of `fork` is not the rank.
  or_warn("the profile lacks this rank", [&] {
    const std::scoped_lock lock(mutex_);
    // `MPI_Abort` may call `exit`, and the launcher's signal may come while the rank is ending anyway.
    if ((is_too_soon(ending) && !is_urgent) || latest_ == Ending::Aborted ||
        (latest_ == Ending::Finished && ending == Ending::Terminated))
      return;
    latest_ = ending;
    constexpr std::array names = {"finished", "out_of_memory", "aborted", "terminated"};
    const bool has_failed = failures_ != 0 || ending == Ending::Aborted;
    const Clock::time_point start = Clock::now();
    const Report report = snapshot_();
    std::size_t allocations = 0;
    for (const BlockReport& block : report.blocks) allocations += block.allocations;
    if (ending == Ending::OutOfMemory && report.out_of_memory) allocations_at_failure_ = allocations;
    // Python, Fortran and a `main` that catches the exception all exit in order when memory has run out.
    const Ending shown =
        ending == Ending::Finished && allocations_at_failure_ == allocations ? Ending::OutOfMemory : ending;
    file_.put(
        rank_record(report, launch_, names.at(static_cast<std::size_t>(shown)), file_.claim_room(has_failed)),
        has_failed);
    // Failures that the program survives then cost it at most 2% of its time.
    const Clock::time_point end = Clock::now();
    next_failure_ = end + (50 * (end - start));
  });
}

}  // namespace twinmem::detail

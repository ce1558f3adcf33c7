#include "profile/job.hpp"

#include <fmt/core.h>
#include <unistd.h>

#include <cstdlib>
#include <ctime>
#include <fstream>
#include <sstream>
#include <string>

namespace twinmem::detail {
namespace {

using std::chrono::system_clock;

/// The library may have been loaded much later than this, as in Python.
system_clock::time_point start_of_process() {
  std::string status;
  std::getline(std::ifstream("/proc/self/stat"), status, '\0');
  // The start is the 20th field after the program's name, in clock ticks since the machine's start.
  std::istringstream fields(status.substr(status.rfind(')') + 1));
  std::string skipped;
  for (int field = 1; field < 20; ++field) fields >> skipped;
  double ticks = 0;
  timespec uptime = {};
  if (!(fields >> ticks) || clock_gettime(CLOCK_BOOTTIME, &uptime) != 0) return system_clock::now();
  const std::chrono::duration<double> age =
      std::chrono::seconds(uptime.tv_sec) + std::chrono::nanoseconds(uptime.tv_nsec) -
      std::chrono::duration<double>(ticks / static_cast<double>(sysconf(_SC_CLK_TCK)));
  return system_clock::now() - std::chrono::duration_cast<system_clock::duration>(age);
}

std::int64_t milliseconds_at(system_clock::time_point time) {
  return std::chrono::duration_cast<std::chrono::milliseconds>(time.time_since_epoch()).count();
}

}  // namespace

Job::Job() : process_start_(start_of_process()) {
  std::string name;
  // Each of these differs between two launches. Open MPI 4 has only 16 bits in its namespace, and a long key.
  for (const char* variable : {"PMIX_NAMESPACE", "OMPI_MCA_orte_precondition_transports", "SLURM_STEP_ID",
                               "FLUX_JOB_ID", "PALS_APID"}) {
    if (const char* const value = std::getenv(variable)) name += fmt::format("{}={} ", variable, value);
  }
  // MPICH's launcher gives a job no name, so any of those variables is that of a job around it.
  id_is_unique_ = !name.empty() && std::getenv("MPI_LOCALRANKID") == nullptr;
  if (const char* const allocation = std::getenv("SLURM_JOB_ID")) name += allocation;
  if (id_is_unique_) id_ = std::hash<std::string>{}(name);
}

Job::Mark Job::new_mark() const { return {id_, milliseconds_at(system_clock::now())}; }

// All ranks of a job have started before any has passed `MPI_Init`, and an earlier run has ended by then.
bool Job::has_made(const Mark& mark) const {
  return mark.id == id_ && (id_is_unique_ || mark.made_at >= milliseconds_at(process_start_));
}

}  // namespace twinmem::detail

// The real NCCL, whose kernels wait for their peers for ever, with a deadline that does not depend on
// twinmem. This module is linked to NCCL, so a lookup in it finds NCCL's other functions too.
#include <dlfcn.h>

#include <chrono>
#include <cstdlib>
#include <iostream>
#include <mutex>
#include <set>
#include <thread>

#pragma GCC visibility push(default)
#include <nccl.h>
#pragma GCC visibility pop

namespace {

constexpr std::chrono::seconds deadline(25);

struct Handles {
  std::mutex mutex;
  std::set<ncclComm_t> live;
};

template <class Function>
Function* real(const char* name) {
  return reinterpret_cast<Function*>(dlsym(dlopen("libnccl.so.2", RTLD_NOW), name));
}

void end_process_at_deadline(Handles* handles) {
  std::this_thread::sleep_for(deadline);
  std::cerr << "the test has outlasted its deadline, so NCCL is aborted\n";
  const std::scoped_lock lock(handles->mutex);
  for (ncclComm_t comm : handles->live)
    std::thread(real<decltype(ncclCommAbort)>("ncclCommAbort"), comm).detach();
  std::this_thread::sleep_for(std::chrono::seconds(1));
  std::_Exit(EXIT_FAILURE);
}

void set_live(ncclComm_t comm, bool live) {
  static Handles* const handles = [] {
    auto* const made = new Handles;
    std::thread(end_process_at_deadline, made).detach();
    return made;
  }();
  const std::scoped_lock lock(handles->mutex);
  live&& comm != nullptr ? void(handles->live.insert(comm)) : void(handles->live.erase(comm));
}

}  // namespace

// NOLINTBEGIN(readability-identifier-naming, readability-inconsistent-declaration-parameter-name)
ncclResult_t ncclCommInitRankConfig(ncclComm_t* comm, int ranks, ncclUniqueId id, int rank,
                                    ncclConfig_t* config) {
  const ncclResult_t result =
      real<decltype(ncclCommInitRankConfig)>("ncclCommInitRankConfig")(comm, ranks, id, rank, config);
  set_live(*comm, true);
  return result;
}

ncclResult_t ncclCommDestroy(ncclComm_t comm) {
  set_live(comm, false);
  return real<decltype(ncclCommDestroy)>("ncclCommDestroy")(comm);
}

ncclResult_t ncclCommAbort(ncclComm_t comm) {
  set_live(comm, false);
  return real<decltype(ncclCommAbort)>("ncclCommAbort")(comm);
}
// NOLINTEND(readability-identifier-naming, readability-inconsistent-declaration-parameter-name)

#include "profile/termination.hpp"

#include <pthread.h>
#include <semaphore.h>
#include <unistd.h>

#include <cerrno>
#include <csignal>
#include <ctime>
#include <mutex>
#include <thread>
#include <utility>

#include "base/scope_exit.hpp"

namespace twinmem::detail {
namespace {

/// It is never destroyed, since the signal may come while the process exits.
struct Termination {
  sem_t requested = {};
  int process = getpid();
  std::mutex mutex;
  std::function<void()> work;
};

constinit Termination* termination = nullptr;

void on_termination(int signal);

bool has_handler(void (*handler)(int)) {
  struct sigaction action = {};
  return sigaction(SIGTERM, nullptr, &action) == 0 && action.sa_handler == handler;
}

void set_handler(void (*handler)(int)) {
  struct sigaction action = {};
  action.sa_handler = handler;
  action.sa_flags = SA_RESTART;
  sigaction(SIGTERM, &action, nullptr);
}

void on_termination(int /*signal*/) {
  // A handler that the program has installed since may call this one, and then decides what happens.
  if (!has_handler(on_termination)) return;
  const int error = errno;
  set_handler(SIG_DFL);
  // A child of `fork` does not have the thread.
  getpid() == termination->process ? sem_post(&termination->requested) : raise(SIGTERM);
  errno = error;
}

void wait_for_termination() {
  while (sem_wait(&termination->requested) != 0) {
  }
  sigevent again = {};
  again.sigev_notify = SIGEV_SIGNAL;
  again.sigev_signo = SIGTERM;
  constexpr itimerspec limit = {{0, 0}, {3, 0}};
  timer_t timer = {};
  if (timer_create(CLOCK_MONOTONIC, &again, &timer) == 0 && timer_settime(timer, 0, &limit, nullptr) == 0) {
    const std::scoped_lock lock(termination->mutex);
    if (termination->work) termination->work();
  }
  kill(getpid(), SIGTERM);
}

/// The thread blocks all signals, so that it takes none that the program's own threads wait for.
void start_thread() {
  sigset_t all;
  sigset_t before;
  sigfillset(&all);
  pthread_sigmask(SIG_SETMASK, &all, &before);
  const ScopeExit restore([&] { pthread_sigmask(SIG_SETMASK, &before, nullptr); });
  std::thread(wait_for_termination).detach();
}

}  // namespace

void run_before_termination(std::function<void()> work) {
  static std::once_flag once;
  std::call_once(once, [] {
    termination = new Termination;
    if (!has_handler(SIG_DFL) || sem_init(&termination->requested, 0, 0) != 0) return;
    start_thread();
    set_handler(on_termination);
  });
  const std::scoped_lock lock(termination->mutex);
  termination->work = std::move(work);
}

}  // namespace twinmem::detail

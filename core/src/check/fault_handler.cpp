#include "check/fault_handler.hpp"

#include <algorithm>
#include <array>
#include <cerrno>
#include <csignal>
#include <mutex>
#include <utility>

namespace twinmem::detail {
namespace {

using SignalAction = struct sigaction;

// A handler that has replaced twinmem's may chain to it. Each successor therefore gets a different function
// of twinmem's, so that the chain has no loop.
constexpr std::size_t most_layers = 16;
std::array<SignalAction, most_layers> successors;
FaultHandlers fault_handlers = {};
// Check mode hooks `sigaction`, so twinmem's own calls of it come back to `install_fault_handlers`.
thread_local constinit bool setting_action = false;

SignalAction exchange_action(int signal, const SignalAction* action) {
  SignalAction before = {};
  setting_action = true;
  sigaction(signal, action, &before);
  setting_action = false;
  return before;
}

void handle_or_pass_on(const SignalAction& next, int signal, siginfo_t* info, void* context) {
  const int error = errno;
  const bool handled = signal == SIGTRAP
                           ? fault_handlers.on_trap(*info, context)
                           : info->si_code == SEGV_ACCERR && fault_handlers.on_fault(info->si_addr, context);
  errno = error;
  if (handled) return;
  if (next.sa_handler == SIG_DFL || next.sa_handler == SIG_IGN ||
      (static_cast<unsigned>(next.sa_flags) & SA_RESETHAND) != 0) {
    // A faulting access is repeated on return, and then meets the previous action as if twinmem had no
    // handler.
    exchange_action(signal, &next);
    if (info->si_code <= 0 || signal == SIGTRAP) static_cast<void>(raise(signal));
  } else if ((next.sa_flags & SA_SIGINFO) != 0) {
    next.sa_sigaction(signal, info, context);
  } else {
    next.sa_handler(signal);
  }
}

template <std::size_t... Layers>
constexpr auto handlers_for(std::index_sequence<Layers...> /*layers*/) {
  return std::array{+[](int signal, siginfo_t* info, void* context) {
    handle_or_pass_on(successors[Layers], signal, info, context);
  }...};
}

}  // namespace

void allow_faults_in_handler(int signal) noexcept {
  if (setting_action) return;
  SignalAction action = exchange_action(signal, nullptr);
  if (sigismember(&action.sa_mask, SIGSEGV) != 1 || signal == SIGSEGV) return;
  sigdelset(&action.sa_mask, SIGSEGV);
  exchange_action(signal, &action);
}

void install_fault_handlers(const FaultHandlers& handlers) noexcept {
  static constexpr auto layers = handlers_for(std::make_index_sequence<most_layers>());
  static std::recursive_mutex mutex;
  static std::size_t used = 0;
  if (setting_action) return;
  const std::scoped_lock lock(mutex);
  if (used == 0) {
    fault_handlers = handlers;
    for (int signal = 1; signal < NSIG; ++signal) allow_faults_in_handler(signal);
  }
  for (const int signal : {SIGSEGV, SIGTRAP}) {
    SignalAction action = exchange_action(signal, nullptr);
    if (std::ranges::count(layers, action.sa_sigaction) != 0) continue;
    std::size_t layer = 0;
    while (layer < used && (successors.at(layer).sa_handler != action.sa_handler ||
                            successors.at(layer).sa_flags != action.sa_flags)) {
      ++layer;
    }
    if (layer == most_layers) continue;
    if (layer == used) successors.at(used++) = action;
    action = {};
    action.sa_sigaction = layers.at(layer);
    // The handler needs more than the usual alternate stack, and other handlers must not interrupt it.
    action.sa_flags = SA_SIGINFO | SA_NODEFER | SA_RESTART;
    for (const int deferred : {SIGALRM, SIGHUP, SIGINT, SIGPROF, SIGTERM, SIGUSR1, SIGUSR2, SIGVTALRM})
      sigaddset(&action.sa_mask, deferred);
    exchange_action(signal, &action);
  }
}

}  // namespace twinmem::detail

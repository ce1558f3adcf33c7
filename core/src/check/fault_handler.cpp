#include "check/fault_handler.hpp"

#include <ucontext.h>

#include <array>
#include <atomic>
#include <cerrno>
#include <csignal>
#include <cstdint>
#include <mutex>
#include <utility>

#include "base/locks.hpp"

namespace twinmem::detail {
namespace {

using SignalAction = struct sigaction;

// A handler that has replaced twinmem's may chain to it. Each installation therefore uses a different
// function, with its own successor, so that the chain has no loop.
constexpr std::size_t most_layers = 8;
std::array<SignalAction, most_layers> successors;
std::atomic<FaultHandler> fault_handler = nullptr;

const void* instruction_in([[maybe_unused]] const void* context) {
  std::uintptr_t address = 0;
#if defined(__x86_64__)
  address = static_cast<std::uintptr_t>(static_cast<const ucontext_t*>(context)->uc_mcontext.gregs[REG_RIP]);
#elif defined(__aarch64__)
  address = static_cast<const ucontext_t*>(context)->uc_mcontext.pc;
#endif
  return reinterpret_cast<const void*>(address);  // NOLINT(performance-no-int-to-ptr)
}

template <std::size_t Layer>
void on_signal(int signal, siginfo_t* info, void* context) {
  const int error = errno;
  const bool handled =
      info->si_code == SEGV_ACCERR && fault_handler.load()(info->si_addr, instruction_in(context));
  errno = error;
  if (handled) return;
  const SignalAction& next = successors[Layer];
  if (next.sa_handler == SIG_DFL || next.sa_handler == SIG_IGN ||
      (static_cast<unsigned>(next.sa_flags) & SA_RESETHAND) != 0) {
    // The access is repeated on return, and then meets the previous action as if twinmem had no handler.
    sigaction(signal, &next, nullptr);
    if (info->si_code <= 0) static_cast<void>(raise(signal));  // A signal that was sent is not repeated.
  } else if ((next.sa_flags & SA_SIGINFO) != 0) {
    next.sa_sigaction(signal, info, context);
  } else {
    next.sa_handler(signal);
  }
}

template <std::size_t... Layers>
constexpr auto handlers_for(std::index_sequence<Layers...> /*layers*/) {
  return std::array{&on_signal<Layers>...};
}

}  // namespace

void install_fault_handler(FaultHandler handler) noexcept {
  static constexpr auto layers = handlers_for(std::make_index_sequence<most_layers>());
  static Mutex<LockRank::Leaf> mutex;
  static std::size_t used = 0;
  const std::scoped_lock lock(mutex);
  SignalAction action = {};
  sigaction(SIGSEGV, nullptr, &action);
  for (const auto layer : layers) {
    if (action.sa_sigaction == layer) return;
  }
  if (used == most_layers) return;
  fault_handler = handler;
  successors.at(used) = action;
  action = {};
  action.sa_sigaction = layers.at(used++);
  action.sa_flags = SA_SIGINFO | SA_NODEFER | SA_ONSTACK | SA_RESTART;
  sigaction(SIGSEGV, &action, nullptr);
}

}  // namespace twinmem::detail

#pragma once

#include <atomic>
#include <csignal>

namespace twinmem::detail {

/// While one lives, check mode lets any thread touch protected pages of live blocks. Stream work holds one,
/// and so does the library where it reads what may be stale on purpose.
class Permit {
 public:
  Permit() noexcept : closer_(closer.load(std::memory_order_acquire)) {
    if (closer_ == nullptr) return;
    ++holders;
    // On a thread that blocks the signal, as a driver's may, a fault would end the process.
    sigset_t faults;
    sigemptyset(&faults);
    sigaddset(&faults, SIGSEGV);
    pthread_sigmask(SIG_UNBLOCK, &faults, nullptr);
  }
  Permit(const Permit&) = delete;
  Permit& operator=(const Permit&) = delete;
  ~Permit() {
    if (closer_ != nullptr && --holders == 0) closer_();
  }

  static bool held() noexcept { return holders != 0; }
  /// `close` protects again what was opened under permits.
  static void start_counting(void (*close)() noexcept) noexcept {
    closer.store(close, std::memory_order_release);
  }

 private:
  static inline std::atomic<void (*)() noexcept> closer = nullptr;
  static inline std::atomic<int> holders = 0;

  void (*closer_)() noexcept;
};

}  // namespace twinmem::detail

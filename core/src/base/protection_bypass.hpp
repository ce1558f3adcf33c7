#pragma once

#include <atomic>
#include <csignal>

namespace twinmem::detail {

/// While one of these lives, check mode lets any thread touch the protected pages of live blocks. Host
/// functions on streams hold one, and so does twinmem where it reads stale bytes on purpose.
class ProtectionBypass {
 public:
  ProtectionBypass() noexcept : protect_again_(protect_again.load(std::memory_order_acquire)) {
    if (protect_again_ == nullptr) return;
    ++holders;
    // On a thread that blocks the signal, as a driver's may, a fault would end the process.
    sigset_t faults;
    sigemptyset(&faults);
    sigaddset(&faults, SIGSEGV);
    pthread_sigmask(SIG_UNBLOCK, &faults, nullptr);
  }
  ProtectionBypass(const ProtectionBypass&) = delete;
  ProtectionBypass& operator=(const ProtectionBypass&) = delete;
  ~ProtectionBypass() {
    if (protect_again_ != nullptr && --holders == 0) protect_again_();
  }

  static bool is_active() noexcept { return holders != 0; }
  /// Check mode calls this at its start. `protect` protects the pages again when the last bypass ends.
  static void enable(void (*protect)() noexcept) noexcept {
    protect_again.store(protect, std::memory_order_release);
  }

 private:
  static inline std::atomic<void (*)() noexcept> protect_again = nullptr;
  static inline std::atomic<int> holders = 0;

  void (*protect_again_)() noexcept;
};

}  // namespace twinmem::detail

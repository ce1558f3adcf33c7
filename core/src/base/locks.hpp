// This header defines twinmem's locks, and the order in which they nest.
#pragma once

#include <atomic>
#include <chrono>
#include <cstdint>
#include <mutex>
#include <thread>

namespace twinmem::detail {

/// A thread waits for a lock only while all that it holds come earlier in this list. Records are the one
/// exception: a resize holds those of the old block and of the new one, which no other thread knows yet.
enum class LockRank : std::uint8_t {
  // Each comment says what the locks of that rank guard.
  Start,         ///< the start of the runtime
  ScopeList,     ///< the list of all scopes
  Owner,         ///< a `Group` or a `Scope`
  Record,        ///< one block's sides and pending work, also during its blocking copies
  Attachments,   ///< the table of attached members
  Margins,       ///< the reading and filling of one block's margins in check mode
  MirrorReader,  ///< check mode's buffers for reading a GPU's mirrors
  Allocator,     ///< the pools and the registry
  StreamCache,   ///< one stream's cached blocks
  Checker,       ///< one block's page protection and snapshots, or the quarantine
  Stream,        ///< one stream's lifetime, or the choice of a copy thread's stream
  StreamList,    ///< the unused events, or twinmem's own streams
  Timeline,      ///< the trace's file
  Driver,        ///< a backend's own tables, which it fills by calling its driver
  ReleaseLog,    ///< the log of releases for graphs on the `cpu` backend
  Leaf           ///< anything under which no other lock is taken
};

// A build without NDEBUG aborts when a thread breaks the order. A failed `try_lock` cannot deadlock, so it
// is not checked.
#ifdef NDEBUG
inline void check_lock_order(LockRank /*rank*/) noexcept {}
inline void count_lock(LockRank /*rank*/, int /*change*/) noexcept {}
#else
void check_lock_order(LockRank rank) noexcept;
void count_lock(LockRank rank, int change) noexcept;
#endif

/// Marks a scope in which this thread changes shared state. The thread's warnings are deferred until the
/// outermost such scope ends, because the handler may call twinmem.
class CriticalSection {
 public:
  /// Holds one thread's state. Finding that state is a call into the loader, so a section does that once.
  struct Thread;

  CriticalSection() noexcept : thread_(enter()) {}
  CriticalSection(const CriticalSection&) = delete;
  CriticalSection& operator=(const CriticalSection&) = delete;
  ~CriticalSection() { leave(thread_); }

  static Thread& enter() noexcept;
  static void leave(Thread& thread) noexcept;
  /// If this thread is in a section, `call` is made once the outermost one has ended. A thread has room for
  /// one such call.
  static bool defer(void (*call)() noexcept) noexcept;
  static bool on_this_thread() noexcept;
  static bool on_any_thread() noexcept;

 private:
  Thread& thread_;
};

/// A thread that holds this mutex is in a `CriticalSection`.
template <LockRank Rank>
class Mutex {
 public:
  void lock() {
    check_lock_order(Rank);
    CriticalSection::Thread& thread = CriticalSection::enter();
    mutex_.lock();
    holder_ = &thread;
    count_lock(Rank, 1);
  }
  void unlock() noexcept {
    count_lock(Rank, -1);
    CriticalSection::Thread& thread = *holder_;
    mutex_.unlock();
    CriticalSection::leave(thread);
  }

 private:
  std::mutex mutex_;
  CriticalSection::Thread* holder_ = nullptr;
};

/// This lock is one byte. Locking and unlocking take one atomic operation where a mutex takes two, which
/// saves a third of an allocation. A thread that has to wait for long sleeps. Code that may warn while it
/// holds the lock opens a `CriticalSection` first.
template <LockRank Rank>
class SpinLock {
 public:
  bool try_lock() noexcept {
    if (held_.exchange(true, std::memory_order_acquire)) return false;
    count_lock(Rank, 1);
    return true;
  }
  void lock() noexcept {
    check_lock_order(Rank);
    if (!try_lock()) [[unlikely]] {
      wait();
    }
  }
  void unlock() noexcept {
    count_lock(Rank, -1);
    held_.store(false, std::memory_order_release);
  }

 private:
  [[gnu::noinline]] void wait() noexcept {
    constexpr unsigned yields = 100;
    for (unsigned tries = 0; held_.load(std::memory_order_relaxed) || !try_lock(); ++tries) {
      if (tries < yields) {
        std::this_thread::yield();
      } else {
        std::this_thread::sleep_for(std::chrono::microseconds(20));
      }
    }
  }

  std::atomic<bool> held_ = false;
};

/// Releases a held lock for a scope.
template <class Lock>
class Unlocked {
 public:
  explicit Unlocked(Lock& lock) : lock_(lock) { lock_.unlock(); }
  Unlocked(const Unlocked&) = delete;
  Unlocked& operator=(const Unlocked&) = delete;
  ~Unlocked() { lock_.lock(); }

 private:
  Lock& lock_;
};

}  // namespace twinmem::detail

#pragma once

#include <atomic>
#include <csignal>
#include <cstddef>
#include <deque>
#include <functional>
#include <map>
#include <memory>
#include <mutex>
#include <set>
#include <string>
#include <vector>

#include "base/locks.hpp"
#include "blocks/blocks.hpp"
#include "check/faulting_access.hpp"
#include "check/fill_patterns.hpp"
#include "check/mirror_reader.hpp"
#include "check/mistakes.hpp"
#include "check/queued_work.hpp"
#include "check/released_arrays.hpp"

namespace twinmem::detail {

class CheckedBlock;
class FaultChecks;
struct SideAccess;

/// Is implemented by whatever opens protected pages.
class Closable : public Interface {
 public:
  /// Protects the pages again. Returns true if the next `protect_checked_blocks` must call it too.
  virtual bool close() noexcept = 0;
};

/// Runs check mode. It finds the checked block at an address, handles page faults, and quarantines released
/// memory for a while, so that a use after release can be seen. A process has one `Checker`.
class Checker {
 public:
  /// Keeps the pages of a range open for a library's function.
  struct OpenedRange {
    std::shared_ptr<FaultChecks> faults;
    Side side;
    Range range;

    void end() const noexcept;
  };

  Checker(Streams& streams, Reclaimer& reclaimer, ScratchAllocator& scratch, Blocks& blocks, Copier& copier,
          std::string_view sides_may_differ);

  static Checker& instance();
  /// Puts check mode's signal handlers in front of any that have been installed since the last call.
  static void install_handlers() noexcept;

  /// Returns false where a hooked function must leave check mode alone.
  static bool may_be_called() noexcept;

  Streams& streams() const { return streams_; }
  FillPatterns& patterns() { return patterns_; }
  MirrorReader& reader() { return reader_; }
  QueuedWork& queued_work() { return queued_work_; }
  Mistakes& mistakes() { return mistakes_; }
  ReleasedArrays& released_arrays() { return released_arrays_; }
  /// Returns true if `Config::sides_may_differ` names the label.
  bool lets_sides_differ(const std::string& label) const;

  void add_range(const std::byte* first, std::size_t bytes, std::shared_ptr<CheckedBlock> checked);
  void remove_range(const std::byte* first, const CheckedBlock& checked) noexcept;
  bool is_checked(const void* address) const { return find(address) != nullptr; }
  /// Returns the bytes from an address to the end of its block's side, or 0 if it is in no checked block.
  std::size_t bytes_to_end(const void* address) const;
  /// Checks the access of a library's function, and adds the ranges that must be ended after it.
  void open_for_call(const MemoryAccess& access, bool permanently,
                     std::vector<OpenedRange>& opened_for_calls);

  /// Makes the next `protect_checked_blocks` close those pages.
  void note_open(std::shared_ptr<Closable> pages);
  /// Makes the end of this thread's single step protect the access's page again.
  static void note_step(std::shared_ptr<FaultChecks> faults, const SideAccess& access);

  /// Returns true if it keeps the released block's memory, which it later gives back to the pools itself.
  bool quarantine(const std::shared_ptr<CheckedBlock>& checked, const ReleasedBlock& released,
                  const StreamRef& last_use) noexcept;
  void flush_released() noexcept { shrink_quarantine(0, 0); }
  std::string describe_released(const void* ptr);

  /// Warns of writes beyond either end of any live block.
  void check_all_margins(bool device_too);

 private:
  /// Any code may call a hooked function, whatever locks it holds, so this lock has no rank. No lock is taken
  /// under it.
  class TablesMutex {
   public:
    void lock();
    void unlock() noexcept;

   private:
    std::mutex mutex_;
  };
  struct Entry {
    std::size_t bytes;
    std::shared_ptr<CheckedBlock> checked;
  };
  struct Quarantined {
    std::shared_ptr<CheckedBlock> checked;
    ReleasedBlock released;
  };

  static bool on_fault(const void* address, void* context) noexcept;
  static bool on_trap(const siginfo_t& info, void* context) noexcept;
  static void protect() noexcept;
  static void after_fork_in_child() noexcept;
  std::shared_ptr<CheckedBlock> find(const void* ptr) const;
  void shrink_quarantine(std::size_t most_blocks, std::size_t most_bytes) noexcept;

  Streams& streams_;
  Blocks& blocks_;
  FillPatterns patterns_;
  MirrorReader reader_;
  QueuedWork queued_work_;
  Mistakes mistakes_;
  ReleasedArrays released_arrays_ = ReleasedArrays(mistakes_);
  std::vector<std::string> differing_labels_;

  mutable TablesMutex tables_mutex_;
  std::map<const std::byte*, Entry, std::less<>> ranges_;
  std::set<std::shared_ptr<Closable>> open_;

  Mutex<LockRank::Checker> quarantine_mutex_;
  std::deque<Quarantined> quarantine_;
  std::size_t quarantined_bytes_ = 0;
  std::atomic<std::size_t> held_back_ = 0;  // It counts released blocks that no pool has got back yet.
};

}  // namespace twinmem::detail

#include "check/checker.hpp"

#include <fnmatch.h>
#include <pthread.h>

#include <algorithm>
#include <chrono>
#include <sstream>
#include <thread>

#include "base/process.hpp"
#include "base/protection_bypass.hpp"
#include "base/warnings.hpp"
#include "check/checked_block.hpp"
#include "check/fault_checks.hpp"
#include "check/fault_handler.hpp"
#include "check/function_hooks.hpp"

namespace twinmem::detail {
namespace {

constinit std::atomic<Checker*> the_checker = nullptr;

/// It is set while the thread holds or waits for the lock of the tables, for a signal's handler to see.
thread_local constinit volatile std::sig_atomic_t uses_tables = 0;

/// Lists the pages that are open for the thread's single step. One instruction may touch several.
using Steps = std::vector<std::pair<std::shared_ptr<FaultChecks>, SideAccess>>;
thread_local constinit Steps* steps_of_thread = nullptr;

std::vector<std::string> split_labels(std::string_view list) {
  std::vector<std::string> labels;
  std::istringstream text((std::string(list)));
  for (std::string label; std::getline(text >> std::ws, label, ',');) {
    label.erase(label.find_last_not_of(" \t") + 1);
    if (!label.empty()) labels.push_back(label);
  }
  return labels;
}

}  // namespace

Checker::Checker(Streams& streams, Reclaimer& reclaimer, ScratchAllocator& scratch, Blocks& blocks,
                 Copier& copier, std::string_view sides_may_differ)
    : streams_(streams),
      blocks_(blocks),
      patterns_(streams, scratch, copier),
      reader_(streams, scratch, copier),
      queued_work_(streams),
      differing_labels_(split_labels(sides_may_differ)) {
  if (the_checker.exchange(this) == nullptr) {
    // A child of `fork` calls hooked functions, so it must not inherit a held lock.
    pthread_atfork([] { instance().tables_mutex_.lock(); }, [] { instance().tables_mutex_.unlock(); },
                   &after_fork_in_child);
  }
  reclaimer.set_quarantine([this] {
    const bool any = held_back_ != 0;
    flush_released();
    // Another thread is still checking some released blocks, so the caller gives it time before it tries
    // again.
    if (held_back_ != 0) std::this_thread::sleep_for(std::chrono::microseconds(100));
    return any;
  });
  enable_protection(&protect);
}

Checker& Checker::instance() { return *the_checker.load(); }

void Checker::TablesMutex::lock() {
  uses_tables = 1;
  mutex_.lock();
}

void Checker::TablesMutex::unlock() noexcept {
  mutex_.unlock();
  uses_tables = 0;
}

bool Checker::may_be_called() noexcept { return uses_tables == 0 && !unusable_after_fork(); }

/// A child that has inherited a GPU's context, or a lock of another thread's, cannot handle a fault.
void Checker::after_fork_in_child() noexcept {
  Checker& checker = instance();
  if (CriticalSection::on_any_thread() || !checker.streams_.backend().traits().survives_fork) {
    for (const auto& [first, entry] : checker.ranges_) PageProtection::unprotect_pages_of(first, entry.bytes);
  }
  checker.tables_mutex_.unlock();
}

void Checker::install_handlers() noexcept { install_fault_handlers({&on_fault, &on_trap}); }

bool Checker::lets_sides_differ(const std::string& label) const {
  return std::ranges::any_of(differing_labels_, [&](const std::string& pattern) {
    return pattern == label || fnmatch(pattern.c_str(), label.c_str(), FNM_CASEFOLD | FNM_NOESCAPE) == 0;
  });
}

void Checker::add_range(const std::byte* first, std::size_t bytes, std::shared_ptr<CheckedBlock> checked) {
  install_handlers();
  const std::scoped_lock lock(tables_mutex_);
  std::swap(ranges_[first].checked, checked);
  ranges_[first].bytes = bytes;
}

void Checker::remove_range(const std::byte* first, const CheckedBlock& checked) noexcept {
  const std::scoped_lock lock(tables_mutex_);
  const auto found = ranges_.find(first);
  if (found != ranges_.end() && found->second.checked.get() == &checked) ranges_.erase(found);
}

std::shared_ptr<CheckedBlock> Checker::find(const void* ptr) const {
  const std::scoped_lock lock(tables_mutex_);
  auto found = ranges_.upper_bound(static_cast<const std::byte*>(ptr));
  if (found == ranges_.begin()) return nullptr;
  --found;
  return address_of(ptr) - address_of(found->first) < found->second.bytes ? found->second.checked : nullptr;
}

std::size_t Checker::bytes_to_end(const void* address) const {
  const std::scoped_lock lock(tables_mutex_);
  auto found = ranges_.upper_bound(static_cast<const std::byte*>(address));
  if (found == ranges_.begin()) return 0;
  --found;
  return found->second.bytes - std::min(found->second.bytes, address_of(address) - address_of(found->first));
}

void Checker::open_for_call(const MemoryAccess& access, bool permanently,
                            std::vector<OpenedRange>& opened_for_calls) {
  if (access.writes) released_arrays_.forget(access.first, access.most_bytes);
  // A buffer may hold several adopted arrays, as a structure or a common block does.
  std::vector<std::pair<const std::byte*, std::shared_ptr<CheckedBlock>>> blocks;
  {
    const std::uintptr_t begin = address_of(access.first);
    const std::uintptr_t end = begin + std::min(access.most_bytes, max_bytes);
    const std::scoped_lock lock(tables_mutex_);
    auto next = ranges_.upper_bound(access.first);
    if (next != ranges_.begin()) --next;
    for (; next != ranges_.end() && address_of(next->first) < end; ++next) {
      if (address_of(next->first) + next->second.bytes > begin)
        blocks.emplace_back(next->first, next->second.checked);
    }
  }
  for (const auto& [first, checked] : blocks) {
    const std::optional<OpenedRange> opened =
        checked->open_for_call(std::max(first, access.first, std::less<>()), access, permanently);
    if (opened && !permanently) opened_for_calls.push_back(*opened);
  }
}

void Checker::OpenedRange::end() const noexcept { faults->end_call(side, range); }

// The fault interrupted an access to a user's array, never the allocator or a holder of check mode's locks,
// so ordinary calls are safe here.
bool Checker::on_fault(const void* address, void* context) noexcept {
  const std::shared_ptr<CheckedBlock> checked = instance().find(address);
  bool handled = false;
  if (checked && !or_warn("check mode", [&] { handled = checked->handle_fault(address, context); })) {
    checked->let_sides_differ();
    handled = true;
  }
  if (handled) return true;
  // The page may have been unprotected, or its block freed, since the fault, so the access is tried again. A
  // fault that recurs with no protection changed in between is not twinmem's.
  thread_local std::pair<const void*, std::uint64_t> last_miss = {};
  const std::pair miss(address, PageProtection::changes());
  return std::exchange(last_miss, miss) != miss;
}

void Checker::note_step(std::shared_ptr<FaultChecks> faults, const SideAccess& access) {
  if (steps_of_thread == nullptr) steps_of_thread = new Steps;
  steps_of_thread->emplace_back(std::move(faults), access);
}

bool Checker::on_trap(const siginfo_t& info, void* context) noexcept {
  if (info.si_code == SI_SIGIO) {
    instance().released_arrays_.handle_signal(info.si_fd);
    return true;
  }
  const std::unique_ptr<Steps> steps(std::exchange(steps_of_thread, nullptr));
  if (!steps) return false;
  end_single_step(context);
  for (const auto& [faults, access] : *steps) faults->end_step(access);
  return true;
}

void Checker::note_open(std::shared_ptr<Closable> pages) {
  const std::scoped_lock lock(tables_mutex_);
  open_.insert(std::move(pages));
}

void Checker::protect() noexcept {
  if (unusable_after_fork()) return;
  update_function_hooks();
  Checker& checker = instance();
  std::set<std::shared_ptr<Closable>> open;
  {
    const std::scoped_lock lock(checker.tables_mutex_);
    open.swap(checker.open_);
  }
  std::erase_if(open, [](const std::shared_ptr<Closable>& pages) { return !pages->close(); });
  ++launch_clock;
  if (open.empty()) return;
  const std::scoped_lock lock(checker.tables_mutex_);
  checker.open_.merge(open);
}

bool Checker::quarantine(const std::shared_ptr<CheckedBlock>& checked, const ReleasedBlock& released,
                         const StreamRef& last_use) noexcept {
  constexpr std::size_t most_blocks = 1024;
  constexpr std::size_t most_bytes = 256 * mib;
  ++held_back_;
  const bool held =
      checked->release(last_use) && or_warn("check mode", [&] {
        shrink_quarantine(most_blocks - 1, most_bytes - std::min(most_bytes, released.block.bytes));
        const std::scoped_lock lock(quarantine_mutex_);
        quarantine_.push_back({checked, released});
        quarantined_bytes_ += released.block.bytes;
      });
  if (held) return true;
  checked->finish();
  --held_back_;
  return false;
}

void Checker::shrink_quarantine(std::size_t most_blocks, std::size_t most_bytes) noexcept {
  for (std::unique_lock held(quarantine_mutex_);
       quarantine_.size() > most_blocks || quarantined_bytes_ > most_bytes; held.lock()) {
    const Quarantined oldest = std::move(quarantine_.front());
    quarantine_.pop_front();
    quarantined_bytes_ -= oldest.released.block.bytes;
    held.unlock();
    oldest.checked->finish();
    blocks_.releaser().deallocate(oldest.released, {});
    --held_back_;
  }
}

std::string Checker::describe_released(const void* ptr) {
  const std::shared_ptr<CheckedBlock> checked = find(ptr);
  return checked ? checked->describe_if_released(ptr) : std::string();
}

void Checker::check_all_margins(bool device_too) {
  std::vector<std::shared_ptr<CheckedBlock>> blocks;
  {
    const std::scoped_lock lock(tables_mutex_);
    for (const auto& entry : ranges_) blocks.push_back(entry.second.checked);
  }
  std::ranges::sort(blocks);
  blocks.erase(std::ranges::unique(blocks).begin(), blocks.end());
  for (const auto& checked : blocks) checked->check_margins(device_too);
}

}  // namespace twinmem::detail

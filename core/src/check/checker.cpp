#include "check/checker.hpp"

#include <algorithm>
#include <chrono>
#include <thread>

#include "base/protection_bypass.hpp"
#include "base/warnings.hpp"
#include "check/checked_block.hpp"
#include "check/fault_handler.hpp"
#include "check/source_lines.hpp"

namespace twinmem::detail {
namespace {

Checker* the_checker = nullptr;

}  // namespace

Checker::Checker(Streams& streams, Reclaimer& reclaimer, ScratchAllocator& scratch, Blocks& blocks,
                 Copier& copier)
    : streams_(streams), blocks_(blocks), patterns_(streams, scratch, copier) {
  the_checker = this;
  reclaimer.set_quarantine([this] {
    const bool any = held_back_ != 0;
    flush_released();
    // Another thread is still checking some released blocks, so the caller gives it time before it tries
    // again.
    if (held_back_ != 0) std::this_thread::sleep_for(std::chrono::microseconds(100));
    return any;
  });
  ProtectionBypass::enable(&end_bypass);
}

void Checker::add_range(const std::byte* first, std::size_t bytes, std::shared_ptr<CheckedBlock> checked) {
  install_fault_handler(&on_fault);
  bypassed_.reserve(std::bit_ceil(ranges_.size() + 1));  // A fault must not have to allocate.
  ranges_[first] = {bytes, std::move(checked)};
}

void Checker::remove_range(const std::byte* first, const CheckedBlock& checked) noexcept {
  const auto found = ranges_.find(first);
  if (found != ranges_.end() && found->second.checked.get() == &checked) ranges_.erase(found);
}

std::shared_ptr<CheckedBlock> Checker::find(const void* ptr) const {
  auto found = ranges_.upper_bound(static_cast<const std::byte*>(ptr));
  if (found == ranges_.begin()) return nullptr;
  --found;
  return address_of(ptr) - address_of(found->first) < found->second.bytes ? found->second.checked : nullptr;
}

// The fault interrupted an access to a user's array, never the allocator or a holder of the lock, so ordinary
// calls are safe here.
bool Checker::on_fault(const void* address, const void* code) noexcept {
  Lock lock = the_checker->lock();
  const std::shared_ptr<CheckedBlock> checked = the_checker->find(address);
  // The page may have been unprotected, or its block freed, since the fault, so the access is tried again. A
  // fault that recurs with no protection changed in between is not twinmem's.
  thread_local std::pair<const void*, std::uint64_t> last_miss = {};
  if (!checked || !checked->protects(address)) {
    const std::pair miss(address, PageProtection::changes());
    return std::exchange(last_miss, miss) != miss;
  }
  if (ProtectionBypass::is_active() && !checked->released()) {
    if (checked->begin_bypass()) the_checker->bypassed_.push_back(checked);
    return true;
  }
  std::string warning;
  try {
    warning = checked->handle_fault(address);
    lock.unlock();
    if (!warning.empty()) warn(warning + addr2line_commands(code));
  } catch (const std::bad_alloc&) {  // NOLINT(bugprone-empty-catch)
    // The pages are unprotected, so the program goes on without the warning.
  }
  return true;
}

void Checker::end_bypass() noexcept {
  const Lock lock = the_checker->lock();
  for (const auto& checked : the_checker->bypassed_) checked->end_bypass();
  the_checker->bypassed_.clear();
}

void Checker::bypass_pending_copies() noexcept {
  const Lock held = lock();
  for (const auto& [first, entry] : ranges_) {
    if (entry.checked->has_pending_copies() && entry.checked->begin_bypass())
      bypassed_.push_back(entry.checked);
  }
}

bool Checker::quarantine(const std::shared_ptr<CheckedBlock>& checked, const ReleasedBlock& released,
                         const StreamRef& last_use) noexcept {
  constexpr std::size_t most_blocks = 1024;
  constexpr std::size_t most_bytes = 256 * mib;
  ++held_back_;
  const bool held =
      checked->release(last_use) && or_warn("check mode", [&] {
        shrink_quarantine(most_blocks - 1, most_bytes - std::min(most_bytes, released.block.bytes));
        const Lock locked = lock();
        quarantine_.push_back({checked, released});
        quarantined_bytes_ += released.block.bytes;
      });
  if (held) return true;
  checked->finish();
  --held_back_;
  return false;
}

void Checker::shrink_quarantine(std::size_t most_blocks, std::size_t most_bytes) noexcept {
  for (Lock held = lock(); quarantine_.size() > most_blocks || quarantined_bytes_ > most_bytes; held.lock()) {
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
  const Lock held = lock();
  const std::shared_ptr<CheckedBlock> checked = find(ptr);
  return checked && checked->released() ? checked->describe(ptr) : std::string();
}

void Checker::check_all_margins(bool device_too) {
  std::vector<std::shared_ptr<CheckedBlock>> blocks;
  {
    const Lock held = lock();
    for (const auto& entry : ranges_) blocks.push_back(entry.second.checked);
  }
  std::ranges::sort(blocks);
  blocks.erase(std::ranges::unique(blocks).begin(), blocks.end());
  for (const auto& checked : blocks) checked->check_margins(device_too);
}

}  // namespace twinmem::detail

#include "check/checker.hpp"

#include <algorithm>
#include <chrono>
#include <thread>

#include "base/permit.hpp"
#include "base/warnings.hpp"
#include "check/faults.hpp"
#include "check/source_lines.hpp"
#include "check/watch.hpp"

namespace twinmem::detail {
namespace {

Checker* the_checker = nullptr;

}  // namespace

Checker::Checker(Streams& streams, Reclaimer& reclaimer, ScratchSource& scratch, Blocks& blocks,
                 Copier& copier)
    : streams_(streams), blocks_(blocks), painter_(streams, scratch, copier) {
  the_checker = this;
  reclaimer.set_quarantine([this] {
    const bool any = leaving_ != 0;
    flush_released();
    if (leaving_ != 0) std::this_thread::sleep_for(std::chrono::microseconds(100));
    return any;
  });
  Permit::start_counting(&close_opened);
}

void Checker::enter(const std::byte* first, std::size_t bytes, std::shared_ptr<Watch> watch) {
  catch_faults(&on_fault);
  opened_.reserve(std::bit_ceil(watched_.size() + 1));  // so that a fault need not allocate
  watched_[first] = {bytes, std::move(watch)};
}

void Checker::leave(const std::byte* first, const Watch& watch) noexcept {
  const auto found = watched_.find(first);
  if (found != watched_.end() && found->second.watch.get() == &watch) watched_.erase(found);
}

std::shared_ptr<Watch> Checker::find(const void* ptr) const {
  auto found = watched_.upper_bound(static_cast<const std::byte*>(ptr));
  if (found == watched_.begin()) return nullptr;
  --found;
  return address_of(ptr) - address_of(found->first) < found->second.bytes ? found->second.watch : nullptr;
}

// The fault interrupted an access to a user's array, never the allocator or a holder of the lock, so ordinary
// calls are safe here.
bool Checker::on_fault(const void* address, const void* code) noexcept {
  Lock lock = the_checker->lock();
  const std::shared_ptr<Watch> watch = the_checker->find(address);
  // The page may have been opened, or its block let go, since the fault. If it recurs with no protection
  // changed, it is somebody else's.
  thread_local std::pair<const void*, std::uint64_t> last_miss = {};
  if (!watch || !watch->protects(address)) {
    const std::pair miss(address, Protection::changes());
    return std::exchange(last_miss, miss) != miss;
  }
  if (Permit::held() && !watch->released()) {
    if (watch->open_for_now()) the_checker->opened_.push_back(watch);
    return true;
  }
  std::string complaint;
  try {
    complaint = watch->fault(address);
    lock.unlock();
    if (!complaint.empty()) warn(complaint + addr2line_commands(code));
  } catch (const std::bad_alloc&) {  // NOLINT(bugprone-empty-catch)
    // The pages are open, and the program goes on.
  }
  return true;
}

void Checker::close_opened() noexcept {
  const Lock lock = the_checker->lock();
  for (const auto& watch : the_checker->opened_) watch->close_again();
  the_checker->opened_.clear();
}

void Checker::open_pending() noexcept {
  const Lock held = lock();
  for (const auto& [first, entry] : watched_) {
    if (entry.watch->copying() && entry.watch->open_for_now()) opened_.push_back(entry.watch);
  }
}

bool Checker::hold(const std::shared_ptr<Watch>& watch, const Remains& remains,
                   const StreamRef& last_use) noexcept {
  constexpr std::size_t most_blocks = 1024;
  constexpr std::size_t most_bytes = 256 * mib;
  ++leaving_;
  const bool held = watch->release(last_use) && or_warn("check mode", [&] {
                      let_go(most_blocks - 1, most_bytes - std::min(most_bytes, remains.block.bytes));
                      const Lock locked = lock();
                      released_.push_back({watch, remains});
                      released_bytes_ += remains.block.bytes;
                    });
  if (held) return true;
  watch->finish();
  --leaving_;
  return false;
}

void Checker::let_go(std::size_t most_blocks, std::size_t most_bytes) noexcept {
  for (Lock held = lock(); released_.size() > most_blocks || released_bytes_ > most_bytes; held.lock()) {
    const Released oldest = std::move(released_.front());
    released_.pop_front();
    released_bytes_ -= oldest.remains.block.bytes;
    held.unlock();
    oldest.watch->finish();
    blocks_.give_back(oldest.remains, {});
    --leaving_;
  }
}

std::string Checker::describe_released(const void* ptr) {
  const Lock held = lock();
  const std::shared_ptr<Watch> watch = find(ptr);
  return watch && watch->released() ? watch->describe(ptr) : std::string();
}

void Checker::inspect_all(bool device_too) {
  std::vector<std::shared_ptr<Watch>> watches;
  {
    const Lock held = lock();
    for (const auto& entry : watched_) watches.push_back(entry.second.watch);
  }
  std::ranges::sort(watches);
  watches.erase(std::ranges::unique(watches).begin(), watches.end());
  for (const auto& watch : watches) watch->inspect_margins(device_too);
}

}  // namespace twinmem::detail

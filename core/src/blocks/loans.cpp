// Blocks that stand in for the driver's own allocations.
#include "blocks/draft.hpp"

namespace twinmem::detail {

void* Blocks::lend(std::size_t bytes, const AllocOptions& options) {
  const BlockView block = allocate_own(bytes, options, {});
  try {
    const AllocatorLock lock = pools_.lock();
    loans_.add(block);
  } catch (...) {
    release_own(block, {});
    throw;
  }
  return block.host != nullptr ? block.host : block.device;
}

std::optional<Loan> Blocks::loan_at(const void* first, std::size_t bytes) {
  const AllocatorLock lock = pools_.lock();
  const Loan* const loan = loans_.holding(first, bytes);
  return loan != nullptr ? std::optional(*loan) : std::nullopt;
}

std::vector<Loan> Blocks::loans() const {
  std::vector<Loan> all;
  const AllocatorLock lock = pools_.lock();
  for (const auto& [first, loan] : loans_.all()) all.push_back(loan);
  return all;
}

void Blocks::label_loan(const void* first, std::string_view label) {
  AllocatorLock lock = pools_.lock();
  const Loan* const loan = loans_.holding(first, 1);
  if (loan == nullptr || loan->first() != first || loan->aside) return;
  Record& record = *loan->block.record;
  Registry::set_label(record, label);
  lock.unlock();
  if (BlockObserver* const observer = record.observer.load()) observer->relabel(label);
}

void Blocks::set_loan_aside(const void* first) {
  const std::optional<Loan> loan = loan_at(first, 1);
  if (loan && !loan->aside) release_block(loan->block, {}, Ending::Aside);
}

bool Blocks::end_loan(const void* first, const StreamRef& last_use, bool idle) {
  AllocatorLock lock = pools_.lock();
  std::optional<Loan> loan = loans_.take(first);
  lock.unlock();
  if (!loan) return false;
  if (loan->aside) {
    loan->aside->idle = idle;
    give_back(*loan->aside, last_use);
  } else {
    release_block(loan->block, last_use, idle ? Ending::Idle : Ending::ByOwner);
  }
  const Placement& placement = loan->block.placement;
  const Space space = placement.kind == AllocKind::Device ? device_space(placement) : host_space(placement);
  lock.lock();
  pools_.shared().existing(space, placement.device_id).as_pool()->limit_idle_slabs(lock);
  return true;
}

}  // namespace twinmem::detail

#include "services/loans.hpp"

#include "base/process.hpp"
#include "front/runtime.hpp"

namespace twinmem::detail::services {
namespace {

struct Lent {
  Runtime& by;  // NOLINT(*-ref-data-members)
  Loan loan;
};

std::optional<Lent> find_loan(const void* first, std::size_t bytes = 1) {
  for (Runtime* const runtime : lenders()) {
    if (runtime == nullptr) continue;
    if (const std::optional<Loan> loan = runtime->blocks.loan_at(first, bytes)) return Lent{*runtime, *loan};
  }
  return std::nullopt;
}

bool is_on_device(const Loan& loan) { return loan.block.placement.kind == AllocKind::Device; }

template <class Visit>
void for_each_lender(const Visit& visit) {
  for (Runtime* const runtime : lenders()) {
    if (runtime != nullptr && !lost_in_fork()) visit(*runtime);
  }
}

/// A reset of a device unpins what was pinned through it, so pinned loans, which share slabs, keep to one.
bool may_pin_through(int device) {
  static constinit std::atomic<int> chosen = -1;
  int before = -1;
  return chosen.compare_exchange_strong(before, device) || before == device;
}

}  // namespace

void* lend(Side side, std::size_t bytes, std::size_t alignment) {
  if (Upstream::is_in_users_allocator() || Recording::current() != nullptr || lost_in_fork()) return nullptr;
  Runtime& runtime = lender();
  if (runtime.backend->traits().platform != Platform::Cuda || !runtime.config.pool ||
      runtime.backend->devices().is_unloading())
    return nullptr;
  if (side == Side::Host && !may_pin_through(runtime.streams.current_device())) return nullptr;
  const AllocOptions on_device = {.kind = AllocKind::Device, .alignment = alignment};
  const AllocOptions pinned = {.kind = AllocKind::HostPinned, .alignment = alignment, .mirror = Mirror::Lazy};
  try {
    return runtime.blocks.lend(bytes, side == Side::Device ? on_device : pinned);
  } catch (const std::bad_alloc&) {
    return nullptr;
  }
}

std::optional<LoanTerms> loan_at(const void* ptr) {
  const std::optional<Lent> lent = find_loan(ptr);
  if (!lent) return std::nullopt;
  LoanTerms terms = {lent->loan.first(), is_on_device(lent->loan) ? Side::Device : Side::Host, false};
  if (terms.side == Side::Device && !lent->by.config.upstream) {
    const AllocatorLock lock = lent->by.pools.lock();
    Pool& pool =
        *lent->by.pools.shared().existing(Space::Device, lent->loan.block.placement.device_id).as_pool();
    terms.starts_allocation = pool.heap().starts_slab(terms.first);
  }
  return terms;
}

bool is_pooled(const void* ptr) {
  bool found = false;
  for_each_lender([&](Runtime& runtime) {
    const AllocatorLock lock = runtime.pools.lock();
    found = found || runtime.pools.overlaps(ptr, 1);
  });
  return found;
}

void label_loan(const void* first, std::string_view label) {
  for_each_lender([&](Runtime& runtime) { runtime.blocks.label_loan(first, label); });
}

bool end_loan(const void* first) {
  const std::optional<Lent> lent = find_loan(first);
  if (!lent) return false;
  Runtime& runtime = lent->by;
  const int device = lent->loan.block.placement.device_id;
  const int current = runtime.streams.current_device();
  runtime.backend->streams().synchronize_device(device);
  // A peer may be using device memory, and any device may be using pinned memory.
  for (int other = 0; other < runtime.backend->traits().device_count; ++other) {
    if (other != device && (other == current || !is_on_device(lent->loan)))
      runtime.backend->streams().synchronize_device(other);
  }
  return runtime.blocks.end_loan(first, {}, true);
}

bool end_loan_after(const void* first, NativeStream stream) {
  const std::optional<Lent> lent = find_loan(first);
  return lent && lent->by.blocks.end_loan(first, lent->by.streams.resolve(stream), false);
}

void end_loans_on_device() {
  for_each_lender([](Runtime& runtime) {
    const int device = runtime.streams.current_device();
    runtime.streams.wait_all();
    for (const Loan& loan : runtime.blocks.loans()) {
      if (loan.block.placement.device_id == device) runtime.blocks.end_loan(loan.first(), {}, true);
    }
    runtime.blocks.flush_released();
    if (runtime.timeline) runtime.timeline->flush();  // while its events exist
    runtime.pools.trim();
  });
}

void trim_lenders() {
  for_each_lender([](Runtime& runtime) {
    runtime.blocks.flush_released();
    runtime.pools.trim();
  });
}

std::size_t spare_device_bytes() {
  std::size_t bytes = 0;
  for_each_lender([&](Runtime& runtime) {
    if (runtime.backend->traits().platform != Platform::Cuda) return;
    const int device = runtime.streams.current_device();
    const AllocatorLock lock = runtime.pools.lock();
    runtime.pools.for_each_pool([&](Pool& pool) {
      if (pool.space() == Space::Device && pool.device() == device) bytes += pool.heap().idle_bytes();
    });
  });
  return bytes;
}

std::optional<Side> faster_crossing(const void* to, const void* from, std::size_t bytes) {
  for (const Side towards : {Side::Device, Side::Host}) {
    const std::optional<Lent> lent = find_loan(towards == Side::Device ? to : from, bytes);
    if (!lent || !is_on_device(lent->loan)) continue;
    const void* const host = towards == Side::Device ? from : to;
    if (host != nullptr && lent->by.copier.is_faster_than_driver(bytes) &&
        !lent->by.backend->devices().is_unloading() &&
        lent->by.backend->memory().locate(host).type == MemoryType::Pageable) {
      return towards;
    }
  }
  return std::nullopt;
}

void copy_loan(Side towards, void* to, const void* from, std::size_t bytes) {
  const Lent lent =
      find_loan(towards == Side::Device ? to : from, bytes).value();  // NOLINT(*-optional-access)
  std::string label;
  if (lent.by.timeline && !lent.loan.aside) lent.by.blocks.options_of(lent.loan.block, label);
  const Phase phase(lent.by.timeline.get(), towards == Side::Device ? "to_device" : "to_host", label, bytes);
  const Copy copy = {to, from, bytes};
  lent.by.copier.copy({towards, HostMemory::Pageable, lent.loan.block.placement.device_id}, {&copy, 1}, {});
}

}  // namespace twinmem::detail::services

#include "exchange/census_taker.hpp"

#include <algorithm>
#include <cstring>
#include <numeric>
#include <utility>

#include "services/trace.hpp"

namespace twinmem::mpi::detail {
namespace {

/// Orders a census after the user's earlier work on the arrays, and gives the stream to run it on, if any.
StreamRef follow_user(const Arguments& arrays, Access access, int device, std::vector<Lease>& leases) {
  const bool on_host = arrays.any_on(Side::Host);
  if (on_host || !arrays.stream) wait_for(arrays.stream);
  for (const Operand& array : arrays.arrays)
    leases.push_back(touch(array, access, on_host ? StreamRef{} : arrays.stream));
  if (on_host) return {};
  return arrays.stream ? arrays.stream : blocking_stream(device);
}

/// Threads list them in any order. Dealing them into buckets first is several times faster than one sort.
std::vector<Departure> by_index(std::span<const Departure> found, std::size_t count) {
  const auto bucket_of = [&](const Departure& one) { return one.index * found.size() / count; };
  std::vector<std::uint32_t> ends(found.size() + 1);
  for (const Departure& one : found) ++ends[bucket_of(one) + 1];
  std::partial_sum(ends.begin(), ends.end(), ends.begin());
  std::vector<Departure> sorted(found.size());
  for (const Departure& one : found) sorted[ends[bucket_of(one)]++] = one;
  for (std::uint32_t first = 0; const std::uint32_t end : ends) {
    if (end - first > 1)
      std::ranges::sort(sorted.begin() + first, sorted.begin() + end, {}, &Departure::index);
    first = end;
  }
  return sorted;
}

}  // namespace

std::vector<Departure> CensusTaker::find(Census census, const Arguments& arrays) {
  if (census.count == 0) return {};
  std::vector<Lease> leases;
  const StreamRef stream = follow_user(arrays, Access::Read, device_, leases);
  const TraceSpan span("find leavers", 0, stream);
  return by_index(stream ? find_on_device(census, stream) : find_on_host(census), census.count);
}

// Both run again if the list was too short.

std::span<const Departure> CensusTaker::find_on_host(Census census) {
  for (std::uint64_t found = 0;; capacity_ = 2 * std::exchange(found, 0)) {
    host_list_.resize(capacity_);
    census.list = host_list_.data();
    census.capacity = capacity_;
    census.tally = &found;
    census.run(0, 1);
    if (found <= capacity_) return {census.list, found};
  }
}

std::span<const Departure> CensusTaker::find_on_device(Census census, const StreamRef& stream) {
  ScratchMemory tally = std::move(tally_);  // after a failure its value is unknown
  if (tally.data() == nullptr) {
    tally_before_ = 0;
    tally = ScratchMemory::uploaded(std::as_bytes(std::span(&tally_before_, 1)), device_);
  }
  for (std::uint64_t found = 0;; capacity_ = 2 * found) {
    const std::size_t bytes = sizeof found + (capacity_ * sizeof(Departure));
    if (pinned_.bytes() < bytes) pinned_ = ScratchMemory::pinned(bytes, device_);
    census.list = pinned_list();
    census.capacity = capacity_;
    census.tally = reinterpret_cast<std::uint64_t*>(tally.data());
    census.tally_before = tally_before_;
    launch_census(census, stream);
    copy_across({Side::Host, device_, {pinned_.data(), tally.data(), sizeof found}, true}, stream);
    wait_for(stream);
    std::memcpy(&tally_before_, pinned_.data(), sizeof found);
    found = tally_before_ - census.tally_before;
    if (found > capacity_) continue;
    tally_ = std::move(tally);
    return {census.list, found};
  }
}

Departure* CensusTaker::pinned_list() const {
  return reinterpret_cast<Departure*>(pinned_.data() + sizeof tally_before_);
}

void CensusTaker::wrap(Census census, const Arguments& arrays, std::span<Departure> found) {
  if (found.empty()) return;
  std::vector<Lease> leases;
  const StreamRef stream = follow_user(arrays, Access::ReadWrite, device_, leases);
  census.task = Census::Task::Wrap;
  census.count = found.size();
  census.list = stream ? pinned_list() : found.data();
  if (!stream) return census.run(0, 1);
  census.tally = reinterpret_cast<std::uint64_t*>(tally_.data());
  launch_census(census, stream);
  wait_for(stream);
}

}  // namespace twinmem::mpi::detail

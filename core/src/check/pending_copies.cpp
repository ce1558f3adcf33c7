#include "check/pending_copies.hpp"

#include <algorithm>
#include <utility>

namespace twinmem::detail {

bool PendingCopies::Copy::overlaps(const Range& range) const {
  return std::ranges::any_of(ranges, [&](const Range& part) { return part.overlaps(range); });
}

std::vector<PendingCopies::Copy> PendingCopies::uploads_on_streams() const {
  std::vector<Copy> uploads;
  for (const auto& [id, entry] : copies_) {
    if (entry.stage == Stage::Uploading) uploads.push_back(entry.copy);
  }
  return uploads;
}

std::uint64_t PendingCopies::add(Copy copy) {
  copies_.emplace(++added_, Entry{std::move(copy)});
  return added_;
}

const PendingCopies::Copy* PendingCopies::find(std::uint64_t id) const {
  const auto found = copies_.find(id);
  return found == copies_.end() ? nullptr : &found->second.copy;
}

void PendingCopies::set_on_stream(std::uint64_t id) {
  Entry& entry = copies_.find(id)->second;
  entry.stage = entry.copy.to == Side::Host ? Stage::Downloading : Stage::Uploading;
  entry.nodes.reserve(entry.copy.ranges.size());
  for (const Range& range : entry.copy.ranges)
    entry.nodes.push_back(ranges_.insert(tree(*entry.stage), range));
}

void PendingCopies::remove(std::uint64_t id) noexcept {
  const auto removed = copies_.extract(id);
  if (removed.empty()) return;
  for (const RangeTrees::Node node : removed.mapped().nodes)
    ranges_.erase(tree(*removed.mapped().stage), node);
}

const PendingCopies::Copy* PendingCopies::latest_on_stream(const Range& range, bool uploads_too) const {
  if (within(Stage::Downloading, range).empty() && (!uploads_too || within(Stage::Uploading, range).empty()))
    return nullptr;
  const auto found = std::find_if(copies_.rbegin(), copies_.rend(), [&](const auto& entry) {
    return (entry.second.stage == Stage::Downloading ||
            (uploads_too && entry.second.stage == Stage::Uploading)) &&
           entry.second.copy.overlaps(range);
  });
  return found == copies_.rend() ? nullptr : &found->second.copy;
}

}  // namespace twinmem::detail

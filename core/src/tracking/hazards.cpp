#include "tracking/hazards.hpp"

#include <algorithm>
#include <bit>
#include <exception>

#include <twinmem/error.hpp>

namespace twinmem::detail {

[[gnu::noinline]] void Hazards::wait_for_all_work() {
  streams_.wait_all();
  work_.clear();
  unknown_work_on_ = no_stream;
}

/// Returns true if the handle still names the same stream. A default stream's handle names another stream on
/// another thread, or with another device current. Throws for a stream that is being captured, since waiting
/// for an event there would draw other streams into the capture.
bool Hazards::handle_is_still_valid(const StreamRef& stream) const {
  Backend& backend = streams_.backend();
  if (backend.streams().is_capturing(stream.native)) {
    throw Error(
        "twinmem: cannot wait for an open DeviceAccess while its stream is being captured; end it first");
  }
  return stream.state != nullptr || backend.streams().id_of(stream.native) == stream.id;
}

/// Makes `stream` wait for an entry. It always removes the entry or adds `stream` to its waiters.
[[gnu::noinline]] void Hazards::wait_for_entry(std::size_t index, const StreamRef& stream) {
  Work& work = work_[index];
  work.end.make_wait(stream);
  if (work.end.is_passed()) {
    work_.erase(work_.begin() + static_cast<std::ptrdiff_t>(index));
    return;
  }
  // A stream keeps only one frozen entry, since this entry's end comes after the older entry's work too.
  const auto older = std::ranges::find_if(
      work_, [&](const Work& other) { return &other != &work && other.stream == work.stream; });
  const bool absorbs = work.waiters.empty() && older != work_.end();
  for (std::size_t side = 0; absorbs && side < 2; ++side) {
    work.reads[side].absorb(older->reads[side]);
    work.writes[side].absorb(older->writes[side]);
  }
  constexpr std::size_t max_waiters = 16;
  if (work.waiters.size() == max_waiters) work.waiters.erase(work.waiters.begin());
  work.waiters.push_back(stream.id);
  if (absorbs) work_.erase(older);
}

/// Passes the failures of conflicting work on to `stream`, whose results depend on that work.
[[gnu::noinline]] void Hazards::inherit_failures(const Use& use, const StreamRef& stream) {
  const auto inherit = [&](StreamId earlier) {
    if (earlier != stream.id) streams_.failures().inherit(earlier, stream.id);
  };
  if (unknown_work_on_ != no_stream) inherit(unknown_work_on_);
  for (const OpenOnStream& open : open_) {
    if (conflicts(open, use)) inherit(open.stream ? open.stream.id : any_stream);
  }
  for (const Work& work : work_) {
    if (work.conflicts(use) && std::ranges::count(work.waiters, stream.id) == 0) inherit(work.stream);
  }
}

void Hazards::order(const Use& use, const StreamRef& stream) {
  if (streams_.failures().any_pending() && stream) inherit_failures(use, stream);
  if (unknown_work_on_ != no_stream && unknown_work_on_ != stream.id) wait_for_all_work();
  for (const OpenOnStream& open : open_) {
    if (!conflicts(open, use) || (stream && open.stream.id == stream.id)) continue;
    if (open.stream && handle_is_still_valid(open.stream)) {
      SyncPoint point;
      point.record(streams_, open.stream);
      point.make_wait(stream);
    } else {
      wait_for_all_work();
    }
  }
  for (std::size_t i = 0; i < work_.size();) {
    const Work& work = work_[i];
    if (work.stream == stream.id || !work.conflicts(use) ||
        std::ranges::count(work.waiters, stream.id) != 0) {
      ++i;
    } else if (work.stream == any_stream) {
      wait_for_all_work();
    } else {
      wait_for_entry(i, stream);
      i = 0;
    }
  }
}

void Hazards::find_conflicts(const Use& use, Conflicts& found) {
  if (unknown_work_on_ != no_stream) found.all_work = true;
  for (const OpenOnStream& open : open_) {
    if (!conflicts(open, use)) continue;
    if (open.stream && handle_is_still_valid(open.stream)) {
      found.points.emplace_back().record(streams_, open.stream);
    } else {
      found.all_work = true;
    }
  }
  for (Work& work : work_) {
    if (!work.conflicts(use)) continue;
    if (work.stream == any_stream) found.all_work = true;
    work.end.ensure_event();
    if (!work.end.is_passed()) found.points.push_back(work.end);
  }
}

/// Removes finished entries, which keeps the list short when streams come and go without ever conflicting.
[[gnu::noinline]] void Hazards::remove_finished() {
  constexpr std::size_t worth_polling = 16;
  constexpr std::size_t too_many = 64;
  if (work_.size() < worth_polling) return;
  for (std::size_t i = work_.size(); i-- > 0;) {
    Work& work = work_[i];
    if (work.stream == any_stream) continue;
    if (work.end.poll()) {
      work_.erase(work_.begin() + static_cast<std::ptrdiff_t>(i));
    }
  }
  if (work_.size() >= too_many) wait_for_entry(work_.front().stream == any_stream ? 1 : 0, {});
}

Hazards::Work& Hazards::unfrozen_entry(const StreamRef& stream) {
  const StreamId id = stream ? stream.id : any_stream;
  for (Work& work : work_) {
    if (work.stream == id && work.waiters.empty()) return work;
  }
  remove_finished();
  Work& work = work_.emplace_back();
  work.stream = id;
  return work;
}

void Hazards::record(std::span<const Use> uses, const StreamRef& stream) noexcept {
  try {
    const bool records_event = stream && (stream.state == nullptr || eager_);
    if (records_event && !handle_is_still_valid(stream)) {
      record_unknown_work(any_stream);
      return;
    }
    Work& work = unfrozen_entry(stream);
    records_event ? work.end.record(streams_, stream) : work.end.record_lazily(streams_, stream);
    for (const Use& use : uses) (use.writes ? work.writes : work.reads)[index_of(use.side)].insert(use.range);
  } catch (const std::exception&) {
    record_unknown_work(any_stream);
  }
}

void Hazards::record_unknown_work(StreamId stream) noexcept {
  if (stream != no_stream)
    unknown_work_on_ = unknown_work_on_ == no_stream || unknown_work_on_ == stream ? stream : any_stream;
}

bool Hazards::conflicts(const OpenOnStream& open, const Use& use) const {
  const std::size_t side = index_of(use.side);
  return open_ranges_.overlaps(open.writes[side], use.range) ||
         (use.writes && open_ranges_.overlaps(open.reads[side], use.range));
}

std::vector<Hazards::OpenOnStream>::iterator Hazards::open_on(StreamId stream) {
  return std::ranges::find_if(open_, [=](const OpenOnStream& open) { return open.stream.id == stream; });
}

void Hazards::reserve_open() {
  if (open_.size() < open_.capacity() && open_ranges_.has_free_node()) return;
  open_.reserve(std::bit_ceil(open_.size() + 1));
  open_uses_.reserve(std::bit_ceil(open_uses_.size() + 1));
  open_ranges_.reserve();
}

std::uint32_t Hazards::open(const Use& use, const StreamRef& stream) {
  reserve_open();
  const auto found = open_on(stream.id);
  OpenOnStream& open = found != open_.end() ? *found : open_.emplace_back(OpenOnStream{stream});
  ++open.count;
  const RangeTrees::Node token = open_ranges_.insert(open.tree(use.side, use.writes), use.range);
  (token == open_uses_.size() ? open_uses_.emplace_back() : open_uses_[token]) = {stream.id, use.side,
                                                                                  use.writes};
  return token;
}

void Hazards::close(std::uint32_t token) noexcept {
  const auto [stream, side, writes] = open_uses_[token];
  const auto open = open_on(stream);
  record(std::array{Use{side, open_ranges_.range(token), writes}}, open->stream);
  open_ranges_.erase(open->tree(side, writes), token);
  if (--open->count == 0) open_.erase(open);
}

std::vector<Range> Hazards::open_device_writes(const Range& range) const {
  std::vector<Range> parts;
  for (const OpenOnStream& open : open_) {
    for (const Range& part : open_ranges_.covered(open.writes[index_of(Side::Device)], range))
      parts.push_back(part);
  }
  return parts;
}

}  // namespace twinmem::detail

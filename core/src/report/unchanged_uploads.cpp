#include "report/unchanged_uploads.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <mutex>

#include "base/sizes.hpp"
#include "report/counting.hpp"
#include "report/format_parts.hpp"
#include "streams/call_timer.hpp"

namespace twinmem::detail {

void UnchangedUploads::add_target(const TargetKey& key) {
  constexpr std::size_t most_targets = 4096;
  if (targets_.size() < most_targets) {
    targets_.emplace(key, Target{});
  } else if (++refused_targets_ % (16 * most_targets) == 0) {
    targets_.clear();  // The program may have moved on to other arrays.
  }
}

std::optional<UnchangedUploads::Sample> UnchangedUploads::count(const Upload& upload) {
  // A download and a comparison together run at about 5 GB/s.
  constexpr double free_bytes = 64 * mib;
  constexpr double bytes_per_second_of_run = 50e6;
  const std::scoped_lock lock(mutex_);
  Row& row = rows_.row_of(upload.origin);
  const TargetKey key = {row.index, address_of(upload.target), upload.bytes};
  const auto found = targets_.find(key);
  if (found == targets_.end()) {
    add_target(key);
    return std::nullopt;
  }
  Target& target = found->second;
  add_copies(row.figures.repeats, {1, upload.bytes});
  if (++target.repeats < target.next_compared) return std::nullopt;
  // Each row gets one comparison whatever the others have cost.
  if (row.figures.has_been_sampled &&
      static_cast<double>(charged_bytes_) >
          free_bytes + (bytes_per_second_of_run * in_seconds(Clock::now() - start_)))
    return std::nullopt;
  return Sample{&row, key, (target.repeats - target.last_compared) * upload.bytes};
}

void UnchangedUploads::note_started(const Sample& sample, std::size_t bytes) {
  constexpr std::size_t cost_of_host_function = 256 * kib;
  const std::scoped_lock lock(mutex_);
  charged_bytes_ += bytes + cost_of_host_function;
  sample.row->figures.has_been_sampled = true;
  const auto found = targets_.find(sample.target);
  if (found == targets_.end()) return;
  Target& target = found->second;
  target.last_compared = target.repeats;
  // The gaps are irregular, so that they cannot keep step with data that changes every few steps.
  target.next_compared = target.repeats + 1 + (scattered(target.repeats) % (1 + (target.repeats / 4)));
}

void UnchangedUploads::add_result(const Sample& sample, std::size_t bytes, bool same) noexcept {
  const std::scoped_lock lock(mutex_);
  Figures& figures = sample.row->figures;
  ++figures.compared;
  figures.sampled_bytes += sample.stands_for_bytes;
  if (!same) return;
  add_copies(figures.unchanged, {1, bytes});
  figures.sampled_unchanged_bytes += sample.stands_for_bytes;
}

void UnchangedUploads::before_upload(const Upload& upload, MeasuredDevice& device) noexcept try {
  const std::optional<Sample> sample = count(upload);
  if (!sample) return;
  const std::vector<Copy> pieces = upload.pieces();
  const auto done = [this, taken = *sample, bytes = upload.bytes](bool same) {
    add_result(taken, bytes, same);
  };
  if (!pieces.empty() && device.compare(pieces, upload.stream, upload.blocks, done))
    note_started(*sample, upload.bytes);
} catch (const std::exception&) {  // NOLINT(bugprone-empty-catch)
}

Finding UnchangedUploads::finding_of(const Row& row, const std::vector<TransferReport>& transfers) {
  const Figures& figures = row.figures;
  double line_seconds = 0;
  std::size_t line_bytes = 0;
  for (const TransferReport& each : transfers) {
    if (each.site != row.site || each.direction != CopyDirection::ToDevice || each.form == CopyForm::Replay ||
        (each.label != row.label && each.form != CopyForm::Batch))
      continue;
    line_seconds += each.timed.bytes != 0 ? each.timed_seconds * ratio(each.all.bytes, each.timed.bytes)
                                          : each.call_seconds;
    line_bytes += each.all.bytes;
  }
  const double seconds = line_seconds * ratio(figures.repeats.bytes, line_bytes);
  const double share = ratio(figures.sampled_unchanged_bytes, figures.sampled_bytes);
  return {Waste::UnchangedUploads,
          row.label,
          row.site,
          figures.unchanged.copies,
          figures.unchanged.bytes,
          seconds,
          share * seconds,
          fmt::format("The device already had every byte of {} of the {} that twinmem compared. That "
                      "stands for {:.0f}% of the line's {}, which moved {} in {} at its measured speed.",
                      figures.unchanged.copies, count_of(figures.compared, "upload"), 100 * share,
                      count_of(figures.repeats.copies, "repeated upload"),
                      format_bytes(figures.repeats.bytes), format_seconds(seconds)),
          "Upload only when the host has changed the data."};
}

void UnchangedUploads::add_to(Report& report) const {
  const std::scoped_lock lock(mutex_);
  for (const Row& row : rows_.rows()) {
    if (row.figures.unchanged.copies != 0) report.suggestions.push_back(finding_of(row, report.transfers));
  }
}

}  // namespace twinmem::detail

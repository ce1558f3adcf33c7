#include "report/block_statistics.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <mutex>

#include "base/sizes.hpp"
#include "report/counting.hpp"
#include "report/format_parts.hpp"

namespace twinmem::detail {
namespace {

using BlockRow = RowTable<BlockStatistics::Figures>::Row;

std::vector<SourceLine> copies_of(std::span<const CallSite> sites) {
  std::vector<SourceLine> lines;
  for (const CallSite& site : sites) lines.push_back(copy_of(site));
  return lines;
}

BlockReport block_report(const BlockRow& row) {
  const BlockStatistics::Figures& figures = row.figures;
  BlockReport block = {
      row.label, row.site, figures.live_blocks,    figures.live_bytes, figures.peak_bytes, {},
      {},        {},       copies_of(row.callers), figures.allocations};
  for (const auto& [site, sync] : figures.syncs) {
    block.syncs.push_back({site, sync.to_device, sync.to_host});
    add_copies(block.to_device, sync.to_device);
    add_copies(block.to_host, sync.to_host);
  }
  return block;
}

Finding repeated_allocations(const BlockRow& row) {
  const double seconds = in_seconds(row.figures.repeat_time);
  return {Waste::RepeatedAllocations,
          row.label,
          row.site,
          row.figures.repeats,
          row.figures.repeated_bytes,
          seconds,
          seconds,
          fmt::format("{} allocations, of {} in all, followed a release of this line's memory. They and "
                      "their releases took {}, "
                      "not counting waits for the device, and keeping the memory would save all of that.",
                      row.figures.repeats, format_bytes(row.figures.repeated_bytes), format_seconds(seconds)),
          "Allocate once, before the loop."};
}

}  // namespace

void BlockStatistics::start() {
  const std::scoped_lock lock(mutex_);
  start_ = Clock::now();
}

std::size_t BlockStatistics::position_of(MemoryType type) {
  return static_cast<std::size_t>(std::ranges::find(memory_types, type) - memory_types.begin());
}

BlockStatistics::Row& BlockStatistics::row_of(const Origin& origin) {
  Row& row = rows_.row_of(origin);
  for (MemoryHistory& history : histories_) history.reserve_holders(row.index + 1);
  return row;
}

void BlockStatistics::add_bytes(Row& row, MemoryType type, std::size_t bytes) noexcept {
  row.figures.peak_bytes = std::max(row.figures.peak_bytes, row.figures.live_bytes += bytes);
  peak_bytes_ = std::max(peak_bytes_, live_bytes_ += bytes);
  histories_[position_of(type)].add(row.index, bytes, now());
}

void BlockStatistics::remove_bytes(Row& row, MemoryType type, std::size_t bytes) noexcept {
  row.figures.live_bytes -= bytes;
  live_bytes_ -= bytes;
  histories_[position_of(type)].remove(row.index, bytes, now());
}

void BlockStatistics::enter(Block& block) noexcept {
  Figures& figures = block.row->figures;
  ++figures.allocations;
  block.is_repeat = ++figures.live_blocks <= figures.peak_blocks;
  figures.peak_blocks = std::max(figures.peak_blocks, figures.live_blocks);
  if (block.is_repeat) {
    ++figures.repeats;
    figures.repeated_bytes += block.bytes;
    figures.repeat_time += block.time;
  }
  add_bytes(*block.row, block.type, block.bytes);
  if (block.has_mirror) add_bytes(*block.row, MemoryType::Device, block.bytes);
}

void BlockStatistics::leave(const Block& block) noexcept {
  --block.row->figures.live_blocks;
  remove_bytes(*block.row, block.type, block.bytes);
  if (block.has_mirror) remove_bytes(*block.row, MemoryType::Device, block.bytes);
}

BlockStatistics::Block BlockStatistics::add_block(const Origin& origin, MemoryType type, std::size_t bytes,
                                                  bool has_mirror) {
  const std::scoped_lock lock(mutex_);
  Block block = {&row_of(origin), type, bytes, has_mirror};
  enter(block);
  return block;
}

void BlockStatistics::add_time(Block& block, Clock::duration time) noexcept {
  const std::scoped_lock lock(mutex_);
  block.time += time;
  if (block.is_repeat) block.row->figures.repeat_time += time;
}

void BlockStatistics::set_mirror(Block& block, bool has_mirror) noexcept {
  const std::scoped_lock lock(mutex_);
  if (std::exchange(block.has_mirror, has_mirror) == has_mirror) return;
  has_mirror ? add_bytes(*block.row, MemoryType::Device, block.bytes)
             : remove_bytes(*block.row, MemoryType::Device, block.bytes);
}

void BlockStatistics::relabel(Block& block, std::string_view label) {
  const std::scoped_lock lock(mutex_);
  Row& labelled = row_of({label, {block.row->site.file.c_str(), block.row->site.line}});
  Figures& before = block.row->figures;
  --before.allocations;
  if (block.is_repeat) {
    --before.repeats;
    before.repeated_bytes -= block.bytes;
    before.repeat_time -= block.time;
  }
  leave(block);
  block.row = &labelled;
  enter(block);
}

void BlockStatistics::remove_block(const Block& block) noexcept {
  const std::scoped_lock lock(mutex_);
  leave(block);
}

std::string_view BlockStatistics::label_of(const Block& block) const {
  const std::scoped_lock lock(mutex_);
  return block.row->label;
}

void BlockStatistics::add_sync(const Block& block, CallSite site, Side to, std::size_t bytes) {
  const SourceLine line = copy_of(site);
  const std::scoped_lock lock(mutex_);
  SyncReport& sync = block.row->figures.syncs[line];
  add_copies(to == Side::Device ? sync.to_device : sync.to_host, {1, bytes});
}

bool BlockStatistics::add_failure(const Origin& origin, MemoryType type, std::size_t bytes,
                                  std::string_view message) {
  const std::scoped_lock lock(mutex_);
  failure_ =
      OutOfMemoryReport{failure_ ? failure_->failures + 1 : 1,
                        now(),
                        type,
                        {std::string(origin.label), copy_of(origin.site), copies_of(origin.callers), bytes},
                        std::string(message)};
  histories_.at(position_of(type)).note_failure();
  constexpr std::size_t most_lines = 64;
  return failed_lines_.size() < most_lines && failed_lines_.insert(failure_->request.site).second;
}

std::size_t BlockStatistics::live_bytes() const {
  const std::scoped_lock lock(mutex_);
  return live_bytes_;
}

std::size_t BlockStatistics::peak_bytes() const {
  const std::scoped_lock lock(mutex_);
  return peak_bytes_;
}

void BlockStatistics::add_to(Report& report) const {
  constexpr std::size_t repeats_of_a_loop = 8;
  const std::scoped_lock lock(mutex_);
  report.seconds = now();
  for (const Row& row : rows_.rows()) {
    if (row.figures.allocations != 0) report.blocks.push_back(block_report(row));
    if (row.figures.repeats >= repeats_of_a_loop) report.suggestions.push_back(repeated_allocations(row));
  }
  const MemoryHistory::Describe describe = [&](std::size_t holder) {
    const Row& row = rows_.rows()[holder];
    return MemoryHolder{row.label, row.site, copies_of(row.callers)};
  };
  for (const MemoryType type : memory_types) {
    const MemoryHistory& history = histories_[position_of(type)];
    if (history.was_used()) report.memory.push_back(history.report(type, report.seconds, describe));
  }
  if (!failure_) return;
  report.out_of_memory.emplace(*failure_).holders =
      histories_[position_of(failure_->type)].holders_at_failure(describe);
}

}  // namespace twinmem::detail

// Formats reports as JSON.
#include <array>

#include "report/format_parts.hpp"
#include "report/message_formats.hpp"

namespace twinmem {
namespace detail {
namespace {

Json spread_json(const Spread& spread) {
  return {{"min", spread.min}, {"mean", spread.mean}, {"max", spread.max}};
}

Json spread_json(const BlockSpread& block) {
  return {{"label", block.label},
          {"site", detail::json_of(block.site)},
          {"live_bytes", spread_json(block.live_bytes)},
          {"peak_bytes", spread_json(block.peak_bytes)},
          {"copies_to_device", spread_json(block.copies_to_device)},
          {"bytes_to_device", spread_json(block.bytes_to_device)},
          {"copies_to_host", spread_json(block.copies_to_host)},
          {"bytes_to_host", spread_json(block.bytes_to_host)}};
}

template <class Item, class Convert>
Json array_of(const std::vector<Item>& items, const Convert& convert) {
  Json array = Json::array();
  for (const Item& item : items) array.push_back(convert(item));
  return array;
}

Json lines_json(const std::vector<SourceLine>& lines) {
  return array_of(lines, [](const SourceLine& line) { return json_of(line); });
}

Json totals_json(const Stats& totals) {
  return {{"live_bytes", totals.live_bytes},
          {"peak_bytes", totals.peak_bytes},
          {"reserved_bytes", totals.reserved_bytes},
          {"upstream_allocations", totals.upstream_allocations},
          {"bytes_to_device", totals.bytes_to_device},
          {"bytes_to_host", totals.bytes_to_host},
          {"pinned_fallbacks", totals.pinned_fallbacks},
          {"evictions", totals.evictions},
          {"live_blocks", totals.live_blocks}};
}

Json sync_json(const SyncReport& sync) {
  return {{"site", json_of(sync.site)},
          {"to_device", json_of(sync.to_device)},
          {"to_host", json_of(sync.to_host)}};
}

Json block_json(const BlockReport& block) {
  return {{"label", block.label},
          {"site", json_of(block.site)},
          {"callers", lines_json(block.callers)},
          {"allocations", block.allocations},
          {"live_blocks", block.live_blocks},
          {"live_bytes", block.live_bytes},
          {"peak_bytes", block.peak_bytes},
          {"to_device", json_of(block.to_device)},
          {"to_host", json_of(block.to_host)},
          {"syncs", array_of(block.syncs, sync_json)}};
}

Json pool_json(const PoolReport& pool) {
  return {{"label", pool.label},
          {"type", name_of(pool.type)},
          {"usage",
           {{"reserved_bytes", pool.usage.reserved_bytes},
            {"free_bytes", pool.usage.free_bytes},
            {"largest_free_bytes", pool.usage.largest_free_bytes},
            {"blocks", pool.usage.blocks},
            {"free_blocks", pool.usage.free_blocks}}},
          {"fragmentation", pool.fragmentation}};
}

Json finding_json(const Finding& finding) {
  constexpr std::array wastes = {"unchanged_uploads", "small_copies", "pageable_copies",
                                 "repeated_allocations", "waits"};
  return {{"waste", wastes.at(static_cast<std::size_t>(finding.waste))},
          {"label", finding.label},
          {"site", json_of(finding.site)},
          {"copies", finding.copies},
          {"bytes", finding.bytes},
          {"seconds", finding.seconds},
          {"saved_seconds", finding.saved_seconds},
          {"evidence", finding.evidence},
          {"advice", finding.advice}};
}

Json staged_json(const StagingReport& staged) {
  return {{"call", staged.call},
          {"to_device", json_of(staged.to_device)},
          {"to_host", json_of(staged.to_host)},
          {"on_device", json_of(staged.on_device)}};
}

Json intercepted_json(const InterceptionReport& row) {
  return {{"kind", row.kind},
          {"calls", row.calls},
          {"served", row.served},
          {"bytes", row.bytes},
          {"seconds", row.seconds}};
}

Json holder_json(const MemoryHolder& holder) {
  return {{"label", holder.label},
          {"site", json_of(holder.site)},
          {"callers", lines_json(holder.callers)},
          {"bytes", holder.bytes}};
}

Json series_json(const MemorySeries& series) {
  return {{"holder", holder_json(series.holder)}, {"bytes", series.bytes}};
}

Json memory_json(const MemoryReport& memory) {
  return {{"type", name_of(memory.type)},
          {"live_bytes", memory.live_bytes},
          {"peak_bytes", memory.peak_bytes},
          {"peak_seconds", memory.peak_seconds},
          {"at_peak", array_of(memory.at_peak, holder_json)},
          {"interval_seconds", memory.interval_seconds},
          {"series", array_of(memory.series, series_json)}};
}

Json failure_json(const OutOfMemoryReport& failure) {
  return {{"failures", failure.failures},  {"seconds", failure.seconds},
          {"type", name_of(failure.type)}, {"request", holder_json(failure.request)},
          {"message", failure.message},    {"holders", array_of(failure.holders, holder_json)}};
}

Json transfer_json(const TransferReport& row) {
  constexpr std::array directions = {"to_device", "to_host", "on_device", "on_host"};
  constexpr std::array forms = {"plain", "box", "batch", "replay"};
  return {{"site", json_of(row.site)},
          {"label", row.label},
          {"direction", directions.at(static_cast<std::size_t>(row.direction))},
          {"form", forms.at(static_cast<std::size_t>(row.form))},
          {"pageable", row.pageable},
          {"all", json_of(row.all)},
          {"timed", json_of(row.timed)},
          {"timed_seconds", row.timed_seconds},
          {"call_seconds", row.call_seconds}};
}

Json link_json(const LinkReport& link) {
  return {{"bytes", link.bytes},
          {"to_device_bytes_per_second", link.to_device_bytes_per_second},
          {"to_host_bytes_per_second", link.to_host_bytes_per_second},
          {"latency_seconds", link.latency_seconds}};
}

Json wait_json(const WaitReport& row) {
  return {{"site", json_of(row.site)},
          {"waits", row.waits},
          {"seconds", row.seconds},
          {"overlap_seconds", row.overlap_seconds}};
}

Json report_json(const Report& report) {
  return {{"recorded", report.recorded},
          {"seconds", report.seconds},
          {"totals", totals_json(report.totals)},
          {"blocks", array_of(report.blocks, block_json)},
          {"pools", array_of(report.pools, pool_json)},
          {"findings", array_of(report.findings, finding_json)},
          {"suggestions", array_of(report.suggestions, finding_json)},
          {"staged", array_of(report.staged, staged_json)},
          {"intercepted", array_of(report.intercepted, intercepted_json)},
          {"memory", array_of(report.memory, memory_json)},
          {"out_of_memory", report.out_of_memory ? failure_json(*report.out_of_memory) : Json()},
          {"transfers", array_of(report.transfers, transfer_json)},
          {"link", report.link ? link_json(*report.link) : Json()},
          {"waits", array_of(report.waits, wait_json)},
          {"messages", json_of(report.messages)}};
}

Json ranks_json(const RanksReport& report) {
  return {{"ranks", report.ranks},
          {"reserved_bytes", spread_json(report.reserved_bytes)},
          {"totals", spread_json(report.totals)},
          {"blocks", array_of(report.blocks, [](const BlockSpread& block) { return spread_json(block); })}};
}

}  // namespace
}  // namespace detail

std::string to_json(const Report& report) { return detail::text_of(detail::report_json(report), 2); }

std::string to_json(const RanksReport& report) { return detail::text_of(detail::ranks_json(report), 2); }

}  // namespace twinmem

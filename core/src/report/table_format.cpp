// Formats reports as tables for people.
#include <fmt/core.h>

#include <algorithm>
#include <array>
#include <span>

#include "base/naming.hpp"
#include "base/sizes.hpp"
#include "report/format_parts.hpp"
#include "report/message_formats.hpp"

namespace twinmem {
namespace {

using detail::count_of;
using detail::format_bytes;
using detail::format_seconds;
using detail::format_speed;
using detail::in_columns;
using detail::name_of;
using detail::printable;
using detail::Row;
using detail::text_of;

/// Returns the first `most` items. The JSON has the rest.
template <class Item>
std::span<const Item> first_of(const std::vector<Item>& items, std::size_t most) {
  return std::span(items).first(std::min(items.size(), most));
}

std::string note_of_rest(std::size_t count, std::size_t shown) {
  return count > shown ? fmt::format("  The JSON has {} more.\n", count - shown) : "";
}

/// Returns text such as "vector.cu:12 < solver.cu:80".
std::string place_of(const SourceLine& site, const std::vector<SourceLine>& callers = {}) {
  std::string text = text_of(site, false);
  for (const SourceLine& caller : first_of(callers, 2)) text.append(" < ").append(text_of(caller, false));
  return printable(text);
}

template <class... Counts>
Row with_copies(Row row, const Counts&... counts) {
  for (const CopyCount* count : {&counts...}) {
    row.push_back(count->copies == 0 ? "-" : std::to_string(count->copies));
    row.push_back(count->copies == 0 ? "-" : format_bytes(count->bytes));
  }
  return row;
}

std::string bytes_spread(const Spread& spread) {
  if (spread.max == 0) return "-";
  return fmt::format("{} / {} / {}", format_bytes(spread.min),
                     format_bytes(static_cast<std::size_t>(spread.mean)), format_bytes(spread.max));
}

std::string count_spread(const Spread& spread) {
  return spread.max == 0 ? "-" : fmt::format("{} / {:.1f} / {}", spread.min, spread.mean, spread.max);
}

void add_holders(std::vector<Row>& rows, const std::vector<MemoryHolder>& holders) {
  for (const MemoryHolder& holder : first_of(holders, 5))
    rows.push_back(
        {"  " + printable(holder.label), place_of(holder.site, holder.callers), format_bytes(holder.bytes)});
}

std::string memory_table(const Report& report) {
  std::vector<Row> rows = {{"Largest holders", "", "Bytes"}};
  for (const MemoryReport& memory : report.memory) {
    rows.push_back({fmt::format("{} memory", name_of(memory.type)),
                    "at its peak, after " + format_seconds(memory.peak_seconds),
                    format_bytes(memory.peak_bytes)});
    add_holders(rows, memory.at_peak);
  }
  std::string text = report.memory.empty() ? "" : "\n" + in_columns(rows);
  if (!report.out_of_memory) return text;
  const OutOfMemoryReport& failure = *report.out_of_memory;
  text +=
      fmt::format("\n{} ran out of memory. The last, after {}, was for {} of {} memory for '{}' at {}.\n",
                  count_of(failure.failures, "request"), format_seconds(failure.seconds),
                  format_bytes(failure.request.bytes), name_of(failure.type),
                  printable(failure.request.label), place_of(failure.request.site, failure.request.callers));
  rows = {{"Held then by", "", "Bytes"}};
  add_holders(rows, failure.holders);
  return failure.holders.empty() ? text : text + in_columns(rows);
}

Row transfer_row(const TransferReport& row, const std::optional<LinkReport>& link) {
  constexpr std::array directions = {"up", "down", "on the device", "on the host"};
  constexpr std::array forms = {"", ", box", ", batch", ", in a graph"};
  const double speed = row.timed_seconds > 0 ? static_cast<double>(row.timed.bytes) / row.timed_seconds : 0;
  const double link_speed = link ? detail::speed_of(*link, row.direction) : 0;
  return {place_of(row.site),
          printable(row.label),
          fmt::format("{}{}{}", directions.at(static_cast<std::size_t>(row.direction)),
                      row.pageable ? ", pageable" : "", forms.at(static_cast<std::size_t>(row.form))),
          std::to_string(row.all.copies),
          format_bytes(row.all.bytes),
          std::to_string(row.timed.copies),
          speed > 0 ? format_speed(speed) : "-",
          speed > 0 && link_speed > 0 ? fmt::format("{:.0f}%", 100 * speed / link_speed) : "-"};
}

std::string transfer_table(const Report& report) {
  constexpr std::size_t shown = 40;
  if (report.transfers.empty()) return "";
  std::vector<Row> rows = {
      {"Copied by", "Label", "Direction", "Copies", "Bytes", "Timed", "Speed", "Of peak"}};
  for (const TransferReport& row : first_of(report.transfers, shown))
    rows.push_back(transfer_row(row, report.link));
  std::string text = "\n" + in_columns(rows, 3) + note_of_rest(report.transfers.size(), shown);
  if (!report.link) return text;
  return text +
         fmt::format("Peak speed: pinned copies of {} went up at {} and down at {}, with a latency of {}.\n",
                     format_bytes(report.link->bytes), format_speed(report.link->to_device_bytes_per_second),
                     format_speed(report.link->to_host_bytes_per_second),
                     format_seconds(report.link->latency_seconds));
}

std::string wait_table(const std::vector<WaitReport>& waits) {
  constexpr std::size_t shown = 20;
  std::vector<Row> rows = {{"Waited for the device at", "Waits", "Time"}};
  for (const WaitReport& row : first_of(waits, shown))
    rows.push_back({place_of(row.site), std::to_string(row.waits), format_seconds(row.seconds)});
  return waits.empty() ? "" : "\n" + in_columns(rows, 1) + note_of_rest(waits.size(), shown);
}

std::string suggestions(const std::vector<Finding>& findings) {
  constexpr std::size_t shown = 20;
  std::string text = findings.empty() ? "" : "\nSuggestions, with the time that each could save:\n";
  for (const Finding& finding : first_of(findings, shown)) {
    text += fmt::format("  {:>8}  {}{}: {}\n            {}\n", format_seconds(finding.saved_seconds),
                        finding.label.empty() ? "" : fmt::format("'{}' at ", printable(finding.label)),
                        place_of(finding.site), finding.advice, finding.evidence);
  }
  return text + note_of_rest(findings.size(), shown);
}

}  // namespace

std::string to_table(const Report& report) {
  std::vector<Row> rows = {
      {"Label", "Line", "Live", "Peak", "Copies up", "Bytes up", "Copies down", "Bytes down"}};
  std::string live;
  CopyCount up = {0, report.totals.bytes_to_device};
  CopyCount down = {0, report.totals.bytes_to_host};
  for (const BlockReport& block : report.blocks) {
    rows.push_back(with_copies({printable(block.label), place_of(block.site, block.callers),
                                format_bytes(block.live_bytes), format_bytes(block.peak_bytes)},
                               block.to_device, block.to_host));
    for (const SyncReport& sync : block.syncs) {
      rows.push_back(with_copies({"  copied by", place_of(sync.site), "", ""}, sync.to_device, sync.to_host));
    }
    up.copies += block.to_device.copies;
    down.copies += block.to_host.copies;
    if (block.live_blocks == 0) continue;
    live += fmt::format("  '{}' from {}: {}, {}\n", printable(block.label), printable(text_of(block.site)),
                        count_of(block.live_blocks, "block"), format_bytes(block.live_bytes));
  }
  rows.push_back({"(all)", "", format_bytes(report.totals.live_bytes), format_bytes(report.totals.peak_bytes),
                  std::to_string(up.copies), format_bytes(up.bytes), std::to_string(down.copies),
                  format_bytes(down.bytes)});
  std::string text = in_columns(rows);
  if (!report.recorded) text += "Lines, peaks and copies need TWINMEM_REPORT=on, or start_report().\n";

  rows = {{"Pool", "Memory", "Reserved", "Free", "Blocks", "Free blocks", "Fragmentation"}};
  for (const PoolReport& pool : report.pools) {
    rows.push_back({pool.label.empty() ? "(shared)" : printable(pool.label), std::string(name_of(pool.type)),
                    format_bytes(pool.usage.reserved_bytes), format_bytes(pool.usage.free_bytes),
                    std::to_string(pool.usage.blocks), std::to_string(pool.usage.free_blocks),
                    fmt::format("{:.0f}%", 100 * pool.fragmentation)});
  }
  if (!report.pools.empty()) text.append("\n").append(in_columns(rows));

  rows = {
      {"Staged for", "Copies up", "Bytes up", "Copies down", "Bytes down", "Device copies", "Device bytes"}};
  for (const StagingReport& staged : report.staged)
    rows.push_back(with_copies({staged.call}, staged.to_device, staged.to_host, staged.on_device));
  if (!report.staged.empty()) text.append("\n").append(in_columns(rows, 1));

  rows = {{"Intercepted", "Calls", "Served", "Bytes", "Seconds"}};
  for (const InterceptionReport& row : report.intercepted) {
    rows.push_back({row.kind, std::to_string(row.calls), std::to_string(row.served), format_bytes(row.bytes),
                    fmt::format("{:.3f}", row.seconds)});
  }
  if (!report.intercepted.empty()) text.append("\n").append(in_columns(rows, 1));
  text += memory_table(report) + transfer_table(report) + wait_table(report.waits) +
          detail::table_of(report.messages);
  text.append(live.empty() ? "\nNo leaks.\n" : "\nNot released, and so leaks if the program is over:\n")
      .append(live);
  return text + suggestions(report.suggestions);
}

std::string to_table(const RanksReport& report) {
  std::vector<Row> rows = {
      {"Label", "Line", "Live", "Peak", "Copies up", "Bytes up", "Copies down", "Bytes down"}};
  const auto add = [&](std::string label, std::string site, const BlockSpread& block) {
    rows.push_back({std::move(label), std::move(site), bytes_spread(block.live_bytes),
                    bytes_spread(block.peak_bytes), count_spread(block.copies_to_device),
                    bytes_spread(block.bytes_to_device), count_spread(block.copies_to_host),
                    bytes_spread(block.bytes_to_host)});
  };
  for (const BlockSpread& block : report.blocks)
    add(printable(block.label), text_of(block.site, false), block);
  add("(all)", "", report.totals);
  return fmt::format("Minimum / mean / maximum over {}\n{}Reserved: {}\n",
                     count_of(static_cast<std::size_t>(report.ranks), "rank"), in_columns(rows),
                     bytes_spread(report.reserved_bytes));
}

}  // namespace twinmem

// Formats reports as tables and as JSON.
#include <fmt/core.h>

#include <algorithm>
#include <array>

#include "base/json.hpp"
#include "base/naming.hpp"
#include "base/sizes.hpp"

namespace twinmem {
namespace {

using detail::format_bytes;
using detail::Json;
using detail::text_of;
using Row = std::vector<std::string>;

/// Escapes control characters, so that a label stays on its line.
std::string printable(std::string_view label) {
  if (label.empty()) return "(no label)";
  std::string text;
  for (const char c : label) {
    const auto code = static_cast<unsigned char>(c);
    text += c == '\n'                     ? "\\n"
            : code < 0x20 || code == 0x7F ? fmt::format("\\x{:02x}", code)
                                          : std::string(1, c);
  }
  return text;
}

/// Aligns the first columns, which hold words, on the left, and the figures on the right.
std::string in_columns(const std::vector<Row>& rows, std::size_t word_columns = 2) {
  std::vector<std::size_t> widths(rows.front().size());
  for (const Row& row : rows) {
    for (std::size_t i = 0; i < row.size(); ++i)
      widths[i] = std::max(widths[i], std::min<std::size_t>(row[i].size(), 48));
  }
  std::string text;
  for (const Row& row : rows) {
    for (std::size_t i = 0; i < row.size(); ++i) {
      text += i < word_columns ? fmt::format("{:<{}}  ", row[i], widths[i])
                               : fmt::format("{:>{}}  ", row[i], widths[i]);
    }
    text.erase(text.find_last_not_of(' ') + 1) += '\n';
  }
  return text;
}

std::string_view name_of(MemoryType type) {
  constexpr std::array<std::string_view, 5> names = {"null", "pageable", "pinned", "device", "unified"};
  return names.at(static_cast<std::size_t>(type));
}

std::string suggestion_for(const Finding& finding) {
  const std::string where = fmt::format("'{}' at {}", printable(finding.label), text_of(finding.site));
  if (finding.waste == Waste::UnchangedUploads) {
    return fmt::format(
        "{}: {} in {} upload(s) was on the device already. Sync only what changed, or use on_device.", where,
        format_bytes(finding.bytes), finding.copies);
  }
  if (finding.waste == Waste::SmallCopies) {
    return fmt::format("{}: {} went in {} small copies in a row. Pass their regions to one call, as a batch.",
                       where, format_bytes(finding.bytes), finding.copies);
  }
  return fmt::format("{}: {} went in {} large pageable copies. Make the block HostPinned.", where,
                     format_bytes(finding.bytes), finding.copies);
}

template <class... Counts>
Row with_copies(Row row, const Counts&... counts) {
  for (const CopyCount* count : {&counts...}) {
    row.push_back(count->copies == 0 ? "-" : std::to_string(count->copies));
    row.push_back(count->copies == 0 ? "-" : format_bytes(count->bytes));
  }
  return row;
}

Json json_of(const SourceLine& site) { return {{"file", site.file}, {"line", site.line}}; }
Json json_of(const CopyCount& count) { return {{"copies", count.copies}, {"bytes", count.bytes}}; }
Json json_of(const Spread& spread) {
  return {{"min", spread.min}, {"mean", spread.mean}, {"max", spread.max}};
}

Json json_of(const BlockSpread& block) {
  return {{"label", block.label},
          {"site", json_of(block.site)},
          {"live_bytes", json_of(block.live_bytes)},
          {"peak_bytes", json_of(block.peak_bytes)},
          {"copies_to_device", json_of(block.copies_to_device)},
          {"bytes_to_device", json_of(block.bytes_to_device)},
          {"copies_to_host", json_of(block.copies_to_host)},
          {"bytes_to_host", json_of(block.bytes_to_host)}};
}

std::string bytes_spread(const Spread& spread) {
  if (spread.max == 0) return "-";
  return fmt::format("{} / {} / {}", format_bytes(spread.min),
                     format_bytes(static_cast<std::size_t>(spread.mean)), format_bytes(spread.max));
}

std::string count_spread(const Spread& spread) {
  return spread.max == 0 ? "-" : fmt::format("{} / {:.1f} / {}", spread.min, spread.mean, spread.max);
}

}  // namespace

std::string to_table(const Report& report) {
  std::vector<Row> rows = {
      {"Label", "Line", "Live", "Peak", "Copies up", "Bytes up", "Copies down", "Bytes down"}};
  std::string live;
  CopyCount up = {0, report.totals.bytes_to_device};
  CopyCount down = {0, report.totals.bytes_to_host};
  for (const BlockReport& block : report.blocks) {
    rows.push_back(with_copies({printable(block.label), text_of(block.site, false),
                                format_bytes(block.live_bytes), format_bytes(block.peak_bytes)},
                               block.to_device, block.to_host));
    for (const SyncReport& sync : block.syncs) {
      rows.push_back(
          with_copies({"  copied by", text_of(sync.site, false), "", ""}, sync.to_device, sync.to_host));
    }
    up.copies += block.to_device.copies;
    down.copies += block.to_host.copies;
    if (block.live_blocks == 0) continue;
    live += fmt::format("  '{}' from {}: {} block(s), {}\n", printable(block.label), text_of(block.site),
                        block.live_blocks, format_bytes(block.live_bytes));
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
      {"Staged for", "Copies up", "Bytes up", "Copies down", "Bytes down", "On the device", "Bytes there"}};
  for (const StagingReport& staged : report.staged)
    rows.push_back(with_copies({staged.call}, staged.to_device, staged.to_host, staged.on_device));
  if (!report.staged.empty()) text.append("\n").append(in_columns(rows, 1));

  rows = {{"Intercepted", "Calls", "Served", "Bytes", "Seconds"}};
  for (const InterceptionReport& row : report.intercepted) {
    rows.push_back({row.kind, std::to_string(row.calls), std::to_string(row.served), format_bytes(row.bytes),
                    fmt::format("{:.3f}", row.seconds)});
  }
  if (!report.intercepted.empty()) text.append("\n").append(in_columns(rows, 1));
  text.append(live.empty() ? "\nNo leaks.\n" : "\nNot released, and so leaks if the program is over:\n")
      .append(live);
  if (!report.findings.empty()) text += "\nSuggestions:\n";
  for (const Finding& finding : report.findings) text += fmt::format("  {}\n", suggestion_for(finding));
  return text;
}

std::string to_json(const Report& report) {
  const Stats& totals = report.totals;
  Json json = {{"recorded", report.recorded},
               {"totals",
                {{"live_bytes", totals.live_bytes},
                 {"peak_bytes", totals.peak_bytes},
                 {"reserved_bytes", totals.reserved_bytes},
                 {"upstream_allocations", totals.upstream_allocations},
                 {"bytes_to_device", totals.bytes_to_device},
                 {"bytes_to_host", totals.bytes_to_host},
                 {"pinned_fallbacks", totals.pinned_fallbacks},
                 {"evictions", totals.evictions},
                 {"live_blocks", totals.live_blocks}}},
               {"blocks", Json::array()},
               {"pools", Json::array()},
               {"findings", Json::array()},
               {"staged", Json::array()},
               {"intercepted", Json::array()}};
  for (const BlockReport& block : report.blocks) {
    Json syncs = Json::array();
    for (const SyncReport& sync : block.syncs) {
      syncs.push_back({{"site", json_of(sync.site)},
                       {"to_device", json_of(sync.to_device)},
                       {"to_host", json_of(sync.to_host)}});
    }
    json["blocks"].push_back({{"label", block.label},
                              {"site", json_of(block.site)},
                              {"live_blocks", block.live_blocks},
                              {"live_bytes", block.live_bytes},
                              {"peak_bytes", block.peak_bytes},
                              {"to_device", json_of(block.to_device)},
                              {"to_host", json_of(block.to_host)},
                              {"syncs", syncs}});
  }
  for (const PoolReport& pool : report.pools) {
    json["pools"].push_back({{"label", pool.label},
                             {"type", name_of(pool.type)},
                             {"usage",
                              {{"reserved_bytes", pool.usage.reserved_bytes},
                               {"free_bytes", pool.usage.free_bytes},
                               {"largest_free_bytes", pool.usage.largest_free_bytes},
                               {"blocks", pool.usage.blocks},
                               {"free_blocks", pool.usage.free_blocks}}},
                             {"fragmentation", pool.fragmentation}});
  }
  for (const Finding& finding : report.findings) {
    constexpr std::array wastes = {"unchanged_uploads", "small_copies", "pageable_copies"};
    json["findings"].push_back({{"waste", wastes.at(static_cast<std::size_t>(finding.waste))},
                                {"label", finding.label},
                                {"site", json_of(finding.site)},
                                {"copies", finding.copies},
                                {"bytes", finding.bytes}});
  }
  for (const StagingReport& staged : report.staged) {
    json["staged"].push_back({{"call", staged.call},
                              {"to_device", json_of(staged.to_device)},
                              {"to_host", json_of(staged.to_host)},
                              {"on_device", json_of(staged.on_device)}});
  }
  for (const InterceptionReport& row : report.intercepted) {
    json["intercepted"].push_back({{"kind", row.kind},
                                   {"calls", row.calls},
                                   {"served", row.served},
                                   {"bytes", row.bytes},
                                   {"seconds", row.seconds}});
  }
  return text_of(json, 2);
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
  return fmt::format("Minimum / mean / maximum over {} rank(s)\n{}Reserved: {}\n", report.ranks,
                     in_columns(rows), bytes_spread(report.reserved_bytes));
}

std::string to_json(const RanksReport& report) {
  Json json = {{"ranks", report.ranks},
               {"reserved_bytes", json_of(report.reserved_bytes)},
               {"totals", json_of(report.totals)},
               {"blocks", Json::array()}};
  for (const BlockSpread& block : report.blocks) json["blocks"].push_back(json_of(block));
  return text_of(json, 2);
}

}  // namespace twinmem

#include "report/message_formats.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <array>
#include <span>

#include "base/naming.hpp"
#include "base/sizes.hpp"
#include "report/format_parts.hpp"

namespace twinmem::detail {
namespace {

Json peer_json(const PeerReport& peer) {
  constexpr std::array measures = {"timed", "sampled", "host_only", "none"};
  return {{"rank", peer.rank},
          {"transport", peer.transport},
          {"bytes_sent", peer.bytes_sent},
          {"wait_seconds", peer.measure == WaitMeasure::None ? Json() : Json(peer.wait_seconds)},
          {"measure", measures.at(static_cast<std::size_t>(peer.measure))}};
}

Row peer_row(const PeerReport& peer) {
  constexpr std::array notes = {"", " (sampled)", " (host only)", ""};
  return {peer.rank < 0 ? "  other ranks" : fmt::format("  rank {}", peer.rank),
          peer.transport + notes.at(static_cast<std::size_t>(peer.measure)),
          "",
          format_bytes(peer.bytes_sent),
          "",
          peer.measure == WaitMeasure::None ? "not measured" : format_seconds(peer.wait_seconds)};
}

}  // namespace

Json json_of(const std::vector<MessageReport>& messages) {
  Json rows = Json::array();
  for (const MessageReport& row : messages) {
    Json peers = Json::array();
    for (const PeerReport& peer : row.peers) peers.push_back(peer_json(peer));
    rows.push_back({{"operation", row.operation},
                    {"site", json_of(row.site)},
                    {"calls", row.calls},
                    {"bytes_sent", row.bytes_sent},
                    {"call_seconds", row.call_seconds},
                    {"wait_seconds", row.wait_seconds},
                    {"collective_wait_seconds", row.collective_wait_seconds},
                    {"peers", std::move(peers)}});
  }
  return rows;
}

std::string table_of(const std::vector<MessageReport>& messages) {
  constexpr std::size_t most_peers = 8;
  if (messages.empty()) return {};
  std::vector<Row> rows = {{"Messages", "Line, transport", "Calls", "Sent", "In calls", "Waiting"}};
  for (const MessageReport& row : messages) {
    rows.push_back({row.operation, row.site.file.empty() ? "" : printable(text_of(row.site, false)),
                    std::to_string(row.calls), format_bytes(row.bytes_sent), format_seconds(row.call_seconds),
                    format_seconds(row.wait_seconds)});
    for (const PeerReport& peer : std::span(row.peers).first(std::min(row.peers.size(), most_peers)))
      rows.push_back(peer_row(peer));
    if (row.peers.size() > most_peers)
      rows.push_back({fmt::format("  {} more", row.peers.size() - most_peers), "", "", "", "", ""});
  }
  return "\n" + in_columns(rows);
}

}  // namespace twinmem::detail

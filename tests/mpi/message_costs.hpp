#pragma once

#include <algorithm>
#include <map>
#include <set>
#include <string>
#include <string_view>

#include <twinmem/report.hpp>

namespace twinmem::test {

/// Sums the rows of `Report::messages` that have one operation.
struct MessageCost {
  std::size_t calls = 0;
  std::size_t bytes_sent = 0;
  double wait_seconds = 0;
  std::map<int, std::size_t> bytes_to;
  std::map<int, double> wait_for;
  std::set<std::string> transports;  ///< These have carried bytes.
};

/// Returns what the report has gained since `before`.
inline MessageCost cost_of(std::string_view operation, const Report& before = {}) {
  MessageCost cost;
  for (const MessageReport& row : report().messages) {
    if (row.operation != operation) continue;
    const auto found = std::ranges::find_if(before.messages, [&](const MessageReport& one) {
      return one.operation == operation && one.site == row.site;
    });
    const MessageReport old = found != before.messages.end() ? *found : MessageReport{};
    cost.calls += row.calls - old.calls;
    cost.bytes_sent += row.bytes_sent - old.bytes_sent;
    cost.wait_seconds += row.wait_seconds - old.wait_seconds;
    for (PeerReport peer : row.peers) {
      for (const PeerReport& earlier : old.peers) {
        if (earlier.rank != peer.rank || earlier.transport != peer.transport) continue;
        peer.bytes_sent -= earlier.bytes_sent;
        peer.wait_seconds -= earlier.wait_seconds;
      }
      if (peer.wait_seconds > 0) cost.wait_for[peer.rank] += peer.wait_seconds;
      if (peer.bytes_sent == 0) continue;
      cost.bytes_to[peer.rank] += peer.bytes_sent;
      cost.transports.insert(peer.transport);
    }
  }
  return cost;
}

}  // namespace twinmem::test

#include "report/message_statistics.hpp"

#include <algorithm>
#include <mutex>
#include <tuple>

namespace twinmem::detail {

MessageStatistics::Operation& MessageStatistics::operation(std::string_view name, const SourceLine& site) {
  std::pair key(std::string(name), site);
  const std::scoped_lock lock(mutex_);
  if (operations_.size() >= most_operations && !operations_.contains(key)) key = {"(others)", {}};
  return operations_[std::move(key)];
}

MessageStatistics::Peer& MessageStatistics::peer(const Operation& operation, int rank,
                                                 std::string_view transport, WaitMeasure measure) {
  std::pair key(rank, transport);
  const std::scoped_lock lock(mutex_);
  Peers& peers = peers_[&operation];
  if (peer_count_ >= most_peers && !peers.contains(key)) key.first = -1;
  const auto [found, is_new] = peers.try_emplace(key);
  if (is_new) ++peer_count_;
  found->second.measure = std::max(found->second.measure, measure);
  return found->second;
}

std::vector<MessageReport> MessageStatistics::rows() const {
  const auto costs_more = [](const auto& a, const auto& b) {
    return std::tie(a.wait_seconds, a.bytes_sent) > std::tie(b.wait_seconds, b.bytes_sent);
  };
  std::vector<MessageReport> rows;
  const std::scoped_lock lock(mutex_);
  for (const auto& [key, operation] : operations_) {
    if (operation.calls == 0) continue;
    MessageReport& row = rows.emplace_back(MessageReport{key.first,
                                                         key.second,
                                                         operation.calls,
                                                         operation.bytes_sent,
                                                         operation.in_calls.seconds(),
                                                         operation.wait.seconds(),
                                                         operation.collective_wait.seconds(),
                                                         {}});
    const auto peers = peers_.find(&operation);
    if (peers == peers_.end()) continue;
    for (const auto& [name, peer] : peers->second)
      row.peers.push_back(
          {name.first, std::string(name.second), peer.bytes_sent, peer.wait.seconds(), peer.measure});
    std::ranges::sort(row.peers, costs_more);
  }
  std::ranges::sort(rows, costs_more);
  return rows;
}

}  // namespace twinmem::detail

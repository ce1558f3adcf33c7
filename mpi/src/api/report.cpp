#include <algorithm>
#include <array>
#include <cstdint>
#include <cstring>
#include <map>
#include <set>
#include <vector>

#include <twinmem/mpi/report.hpp>

#include "comm/sparse_exchange.hpp"

namespace twinmem::mpi {
namespace detail {
namespace {

using Key = std::pair<std::string, SourceLine>;

std::vector<char> packed(const std::set<Key>& keys) {
  std::string bytes;
  for (const auto& [label, site] : keys) {
    const std::array<std::int64_t, 3> head = {std::ssize(label), std::ssize(site.file), site.line};
    bytes.append(reinterpret_cast<const char*>(head.data()), sizeof head).append(label).append(site.file);
  }
  return {bytes.begin(), bytes.end()};
}

void unpack_into(std::set<Key>& keys, const std::vector<char>& message) {
  for (std::string_view bytes(message.data(), message.size()); !bytes.empty();) {
    std::array<std::size_t, 3> head = {};
    std::memcpy(head.data(), bytes.data(), sizeof head);
    bytes.remove_prefix(sizeof head);
    keys.emplace(bytes.substr(0, head[0]),
                 SourceLine{std::string(bytes.substr(head[0], head[1])), static_cast<int>(head[2])});
    bytes.remove_prefix(head[0] + head[1]);
  }
}

/// Gives every rank the union of all keys. The keys go up a binomial tree, so that no rank holds anything as
/// long as the communicator.
void unite(std::set<Key>& keys, Collective& collective) {
  for (int step = 1; step < collective.size(); step *= 2) {
    std::map<int, std::vector<char>> messages;
    if (collective.rank() % (2 * step) == step) messages[collective.rank() - step] = packed(keys);
    for (const auto& message : sparse_exchange(collective, messages)) unpack_into(keys, message.second);
  }
  std::vector<char> all = packed(keys);
  std::array<int, 1> size = {static_cast<int>(all.size())};
  allreduce<int>(collective, size, MPI_INT, MPI_MAX);  // Rank 0 has every key, and so the largest size.
  all.resize(static_cast<std::size_t>(size[0]));
  collective.agree();
  check(MPI_Bcast(all.data(), size[0], MPI_CHAR, 0, collective.comm().handle), "MPI_Bcast");
  unpack_into(keys, all);
}

std::vector<Spread> spreads_of(const std::vector<std::uint64_t>& figures, Collective& collective) {
  const auto reduced = [&](MPI_Op operation) {
    std::vector<std::uint64_t> result = figures;
    allreduce<std::uint64_t>(collective, result, MPI_UINT64_T, operation);
    return result;
  };
  const auto least = reduced(MPI_MIN);
  const auto sum = reduced(MPI_SUM);
  const auto most = reduced(MPI_MAX);
  std::vector<Spread> spreads;
  spreads.reserve(figures.size());
  for (std::size_t i = 0; i < figures.size(); ++i)
    spreads.push_back({least[i], static_cast<double>(sum[i]) / collective.size(), most[i]});
  return spreads;
}

RanksReport combined_report(Collective& collective) {
  const Report own = twinmem::report();
  std::map<Key, BlockReport> rows;
  std::set<Key> keys;
  BlockReport totals;
  totals.live_bytes = own.totals.live_bytes;
  totals.peak_bytes = own.totals.peak_bytes;
  totals.to_device.bytes = own.totals.bytes_to_device;
  totals.to_host.bytes = own.totals.bytes_to_host;
  for (const BlockReport& block : own.blocks) {
    rows[*keys.emplace(block.label, block.site).first] = block;
    totals.to_device.copies += block.to_device.copies;
    totals.to_host.copies += block.to_host.copies;
  }
  unite(keys, collective);

  std::vector<std::uint64_t> figures = {own.totals.reserved_bytes};
  const auto add = [&](const BlockReport& row) {
    figures.insert(figures.end(), {row.live_bytes, row.peak_bytes, row.to_device.copies, row.to_device.bytes,
                                   row.to_host.copies, row.to_host.bytes});
  };
  add(totals);
  for (const Key& key : keys) add(rows[key]);
  const std::vector<Spread> spreads = spreads_of(figures, collective);

  auto next = spreads.begin();
  const auto take = [&](const Key& key) {
    return BlockSpread{key.first, key.second, *next++, *next++, *next++, *next++, *next++, *next++};
  };
  RanksReport all = {collective.size(), *next++, take({}), {}};
  for (const Key& key : keys) all.blocks.push_back(take(key));
  std::ranges::sort(all.blocks, [](const BlockSpread& a, const BlockSpread& b) {
    return std::tie(b.peak_bytes.max, a.label, a.site) < std::tie(a.peak_bytes.max, b.label, b.site);
  });
  return all;
}

}  // namespace
}  // namespace detail

RanksReport report(MPI_Comm comm) {
  constexpr std::string_view operation = "mpi::report";
  const auto ranks = detail::OwnedCommunicator::duplicate(comm, operation);
  RanksReport all;
  detail::Collective(*ranks, operation).run([&](detail::Collective& collective) {
    all = detail::combined_report(collective);
  });
  return all;
}

}  // namespace twinmem::mpi

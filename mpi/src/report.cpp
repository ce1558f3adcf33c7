#include <algorithm>
#include <array>
#include <cstdint>
#include <cstring>
#include <map>
#include <set>
#include <vector>

#include <twinmem/mpi/report.hpp>

#include "calls.hpp"

namespace twinmem::mpi {
namespace detail {
namespace {

using Key = std::pair<std::string, SourceLine>;

std::string packed(const std::set<Key>& keys) {
  std::string bytes;
  for (const auto& [label, site] : keys) {
    const std::array<std::int64_t, 3> head = {std::ssize(label), std::ssize(site.file), site.line};
    bytes.append(reinterpret_cast<const char*>(head.data()), sizeof head).append(label).append(site.file);
  }
  return bytes;
}

void unpack_into(std::set<Key>& keys, std::string_view bytes) {
  while (!bytes.empty()) {
    std::array<std::size_t, 3> head = {};
    std::memcpy(head.data(), bytes.data(), sizeof head);
    bytes.remove_prefix(sizeof head);
    keys.emplace(bytes.substr(0, head[0]),
                 SourceLine{std::string(bytes.substr(head[0], head[1])), static_cast<int>(head[2])});
    bytes.remove_prefix(head[0] + head[1]);
  }
}

/// Up a binomial tree and back, so that no rank holds anything as long as the communicator.
void unite(std::set<Key>& keys, const Communicator& comm) {
  for (int step = 1; step < comm.size(); step *= 2) {
    if ((comm.rank() & step) != 0) {
      const std::string bytes = packed(keys);
      check(
          MPI_Send(bytes.data(), static_cast<int>(bytes.size()), MPI_CHAR, comm.rank() - step, 0, comm.get()),
          "MPI_Send");
      break;
    }
    if (comm.rank() + step >= comm.size()) continue;
    MPI_Status status;
    int size = 0;
    check(MPI_Probe(comm.rank() + step, 0, comm.get(), &status), "MPI_Probe");
    MPI_Get_count(&status, MPI_CHAR, &size);
    std::string bytes(static_cast<std::size_t>(size), '\0');
    check(MPI_Recv(bytes.data(), size, MPI_CHAR, comm.rank() + step, 0, comm.get(), MPI_STATUS_IGNORE),
          "MPI_Recv");
    unpack_into(keys, bytes);
  }
  std::string bytes = packed(keys);
  int size = static_cast<int>(bytes.size());
  check(MPI_Bcast(&size, 1, MPI_INT, 0, comm.get()), "MPI_Bcast");
  bytes.resize(static_cast<std::size_t>(size));
  check(MPI_Bcast(bytes.data(), size, MPI_CHAR, 0, comm.get()), "MPI_Bcast");
  unpack_into(keys, bytes);
}

std::vector<Spread> spreads_of(const std::vector<std::uint64_t>& figures, const Communicator& comm) {
  const auto reduced = [&](MPI_Op operation) {
    std::vector<std::uint64_t> result(figures.size());
    check(MPI_Allreduce(figures.data(), result.data(), static_cast<int>(figures.size()), MPI_UINT64_T,
                        operation, comm.get()),
          "MPI_Allreduce");
    return result;
  };
  const auto least = reduced(MPI_MIN);
  const auto sum = reduced(MPI_SUM);
  const auto most = reduced(MPI_MAX);
  std::vector<Spread> spreads;
  spreads.reserve(figures.size());
  for (std::size_t i = 0; i < figures.size(); ++i)
    spreads.push_back({least[i], static_cast<double>(sum[i]) / comm.size(), most[i]});
  return spreads;
}

}  // namespace
}  // namespace detail

RanksReport report(MPI_Comm comm) {
  const detail::Communicator ranks(comm, "mpi::report");
  const Report own = twinmem::report();
  std::map<detail::Key, BlockReport> rows;
  std::set<detail::Key> keys;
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
  detail::unite(keys, ranks);

  std::vector<std::uint64_t> figures = {own.totals.reserved_bytes};
  const auto add = [&](const BlockReport& row) {
    figures.insert(figures.end(), {row.live_bytes, row.peak_bytes, row.to_device.copies, row.to_device.bytes,
                                   row.to_host.copies, row.to_host.bytes});
  };
  add(totals);
  for (const detail::Key& key : keys) add(rows[key]);
  const std::vector<Spread> spreads = detail::spreads_of(figures, ranks);

  auto next = spreads.begin();
  const auto take = [&](const detail::Key& key) {
    return BlockSpread{key.first, key.second, *next++, *next++, *next++, *next++, *next++, *next++};
  };
  RanksReport all = {ranks.size(), *next++, take({}), {}};
  for (const detail::Key& key : keys) all.blocks.push_back(take(key));
  std::ranges::sort(all.blocks, [](const BlockSpread& a, const BlockSpread& b) {
    return std::tie(b.peak_bytes.max, a.label, a.site) < std::tie(a.peak_bytes.max, b.label, b.site);
  });
  return all;
}

}  // namespace twinmem::mpi

#include "transport/through_mpi.hpp"

#include <algorithm>

namespace twinmem::mpi::detail {

namespace {

std::size_t chunk_bytes_for(std::size_t bytes, const Framing& framing, Use use) {
  constexpr std::size_t most = gib;  // MPI counts in int
  // The host waits for no chunk of a bound exchange, so smaller ones pay there.
  if (use == Use::Bound) return std::clamp(round_up(bytes / 8, 4 * kib), 192 * kib, most);
  if (!framing.chunked || bytes < 2 * mib) return most;
  constexpr std::size_t enough_to_overlap = 32;
  return std::clamp(round_up(bytes / enough_to_overlap, 4 * kib), mib, most);
}

}  // namespace

std::span<std::byte> chunk_of(const MessageLayout& message, std::size_t chunk, std::span<void* const> bases) {
  const std::size_t first = chunk * message.chunk_bytes;
  if (message.bytes == 0) return {};
  return {static_cast<std::byte*>(bases[message.base]) + message.offset + first,
          std::min(message.chunk_bytes, message.bytes - first)};
}

void lay_out_for_mpi(Traffic& traffic, std::size_t& next_base) {
  traffic.place_end_to_end(next_base);
  for (Route& route : traffic.routes) {
    route.out.chunk_bytes = chunk_bytes_for(route.out.bytes, route.framing, traffic.use);
    route.in.chunk_bytes = chunk_bytes_for(route.in.bytes, route.framing, traffic.use);
  }
}

void MpiEndpoint::expect(const Traffic& traffic, std::size_t chunk, Round& round) {
  round.last_unpack.wait_on_host();  // it reads the buffer that MPI is about to fill
  for (const Route& route : traffic.routes) {
    if (chunk >= route.in.chunks()) continue;
    round.receives.receive(round.comm, chunk_of(route.in, chunk, round.bases), route.rank,
                           round.tag + route.framing.tag_variant);
  }
}

void MpiEndpoint::send(const Traffic& traffic, std::size_t chunk, Milestone& packed, Round& round) {
  packed.wait_on_host();
  for (const Route& route : traffic.routes) {
    if (chunk >= route.out.chunks()) continue;
    round.sends.send(round.comm, chunk_of(route.out, chunk, round.bases), route.rank,
                     round.tag + route.framing.tag_variant);
  }
}

}  // namespace twinmem::mpi::detail

// What the transports share whose data MPI itself moves, from one buffer to another.
#pragma once

#include <cstddef>

#include "transport/channel.hpp"

namespace twinmem::mpi::detail {

/// Places the messages end to end, and cuts them into chunks.
void lay_out_for_mpi(Traffic& traffic, std::size_t& next_base);

std::span<std::byte> chunk_of(const MessageLayout& message, std::size_t chunk, std::span<void* const> bases);

/// Posts each chunk as one MPI message. A transport adds `provide`, and so says what kind of memory MPI gets.
class MpiEndpoint : public Endpoint {
 public:
  void expect(const Traffic& traffic, std::size_t chunk, Round& round) final;
  void send(const Traffic& traffic, std::size_t chunk, Milestone& packed, Round& round) final;
};

}  // namespace twinmem::mpi::detail

#pragma once

#include <map>
#include <memory>
#include <span>
#include <utility>
#include <vector>

#include "exchange/schedule.hpp"
#include "services/graphs.hpp"

namespace twinmem::mpi::detail {

/// A `Schedule` whose addresses are all fixed, so that running it is only work for a stream. A bound halo
/// exchange is one stage, and an allreduce over many ranks is several.
class Stage {
 public:
  /// The stages of one exchange differ in their tags.
  Stage(Schedule schedule, std::span<void* const> field_bases, const Communicator& comm, int tag);
  Stage(const Stage&) = delete;
  Stage& operator=(const Stage&) = delete;
  ~Stage() = default;

  /// Collective, inside `collectively`. It is the last use of the plan's channels.
  void wire(const Router& router);
  std::span<const std::unique_ptr<Line>> lines() const { return wiring_.lines; }

  /// Packs and sends.
  void start(Feed& feed) const;
  /// Waits for the peers and unpacks.
  void finish(Feed& feed) const;

 private:
  void run(const LaunchTable& table, std::size_t chunk, Feed& feed) const;

  Schedule schedule_;
  Wiring wiring_;
  std::map<std::pair<const LaunchTable*, std::size_t>, HostWork> host_work_;  // by table and chunk
};

}  // namespace twinmem::mpi::detail

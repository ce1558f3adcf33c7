#include "exchange/stage.hpp"

#include <algorithm>

#include "services/trace.hpp"

namespace twinmem::mpi::detail {

Stage::Stage(Schedule schedule, std::span<void* const> field_bases, const Communicator& comm, int tag)
    : schedule_(std::move(schedule)),
      wiring_{comm, tag, schedule_.host_work, std::vector<void*>(schedule_.base_count)} {
  std::ranges::copy(field_bases, wiring_.bases.begin());
  for (const LaunchTable* table : {&schedule_.packing, &schedule_.unpacking}) {
    for (std::size_t chunk = 0; chunk < std::max(schedule_.chunks_out, schedule_.chunks_in); ++chunk) {
      if (!table->has_work(chunk, Side::Host)) continue;
      host_work_.try_emplace({table, chunk}, [this, table, chunk] {
        table->run(chunk, Side::Host, wiring_.bases, {}, wiring_.turns_on_host);
      });
    }
  }
}

void Stage::wire(const Router& router) {
  for (const auto& channel : router.channels()) {
    const auto shipment = std::ranges::find(schedule_.shipments, channel.get(), &Schedule::Shipment::channel);
    channel->wire(shipment == schedule_.shipments.end() ? Traffic{Use::Bound} : shipment->traffic, wiring_);
  }
  schedule_.shipments.clear();
}

void Stage::run(const LaunchTable& table, std::size_t chunk, Feed& feed) const {
  const std::string_view name = &table == &schedule_.packing ? "halo pack" : "halo unpack";
  if (table.has_work(chunk, Side::Device)) {
    const TraceSpan span(name, 0, feed.stream());
    table.run(chunk, Side::Device, wiring_.bases, feed.stream(), wiring_.turns_on_device);
  }
  if (const auto work = host_work_.find({&table, chunk}); work != host_work_.end()) {
    const TraceSpan span(name, 0, feed.stream());
    work->second.submit(feed.stream());
  }
}

void Stage::start(Feed& feed) const {
  for (std::size_t chunk = 0; chunk < schedule_.chunks_out; ++chunk) {
    run(schedule_.packing, chunk, feed);
    for (const auto& line : wiring_.lines) line->send(chunk, feed);
  }
}

void Stage::finish(Feed& feed) const {
  for (std::size_t chunk = 0; chunk < schedule_.chunks_in; ++chunk) {
    for (const auto& line : wiring_.lines) line->receive(chunk, feed);
    run(schedule_.unpacking, chunk, feed);
  }
}

}  // namespace twinmem::mpi::detail

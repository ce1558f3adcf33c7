#include "exchange/pass_table.hpp"

#include <algorithm>
#include <array>

namespace twinmem::mpi::detail {
namespace {

Combine combine_of(ReductionKind kind) {
  if (kind == ReductionKind::Min) return Combine::Min;
  return kind == ReductionKind::Max ? Combine::Max : Combine::Sum;
}

}  // namespace

PassTable::Launch& PassTable::add_pass(const ReductionPass& pass, int device) {
  Launch& launch = launches_.emplace_back(Launch{pass.side, {.scalar = pass.scalar}, {}, pass.boxes});
  launch.pass.boxes = launch.boxes.data();
  launch.pass.box_count = static_cast<std::uint32_t>(pass.boxes.size());
  launch.pass.tiles = pass.tiles;
  if (!pass.boxes.empty()) launch.pass.first_box = pass.boxes.front();
  launch.pass.counted_entries = pass.counted_entries;
  launch.pass.ids = pass.ids;
  if (pass.side == Side::Host) return launch;

  launch.pass.workspace.blocks = PassWorkspace::blocks_for(pass.tiles);
  const std::span table = std::as_bytes(std::span(pass.boxes));
  const std::size_t workspace = round_up(table.size(), alignof(PartialResult));
  std::vector<std::byte> contents(workspace + launch.pass.workspace.bytes_for(pass.reductions.size()));
  std::ranges::copy(table, contents.begin());
  launch.on_device = upload_to_scratch(contents, device);
  launch.pass.boxes = reinterpret_cast<const ReducedBox*>(launch.on_device.data());
  launch.pass.workspace.memory = launch.on_device.data() + workspace;
  return launch;
}

void PassTable::add_results(Side side, const Slot& slot) {
  auto launch = std::ranges::find_if(launches_, [&](const Launch& one) {
    return one.side == side && one.slots.size() < max_reductions_per_pass;
  });
  if (launch == launches_.end()) launch = launches_.insert(launch, {side, {.task = FieldPass::Task::Finish}});
  launch->slots.push_back(slot);
}

PassTable::Steps PassTable::build(const PackingList& list, const FieldRoles& roles,
                                  std::span<const FieldLayout> fields, int device) {
  const auto slot_of = [&](std::size_t number, std::optional<Side> writes_on) {
    Slot slot = {number, roles.reductions[number]};
    if (fields[roles.inputs].side == writes_on) slot.results = roles.inputs;
    if (slot.fields.where && fields[*slot.fields.where].side == writes_on) slot.place = slot.fields.where;
    return slot;
  };
  Steps steps;
  std::vector<std::optional<Side>> written_on(roles.reductions.size());
  for (const ReductionPass& pass : list.passes) {
    Launch& launch = steps.before_packing.add_pass(pass, device);
    for (const std::size_t number : pass.reductions) {
      if (list.out.empty()) written_on[number] = pass.side;
      launch.slots.push_back(slot_of(number, written_on[number]));
    }
  }
  for (std::size_t number = 0; list.results && number < written_on.size(); ++number) {
    for (const Side side : {Side::Host, Side::Device}) {
      const Slot slot = slot_of(number, side);
      if (written_on[number] != side && (slot.results || slot.place))
        steps.after_unpacking.add_results(side, slot);
    }
  }
  for (PassTable* table : {&steps.before_packing, &steps.after_unpacking}) {
    table->partials_ = fields.size() - 1;
    for (Launch& launch : table->launches_) {
      if (list.results)
        std::ranges::copy(list.results->position_extents, std::begin(launch.pass.position_extents));
    }
  }
  return steps;
}

bool PassTable::has_work(std::size_t chunk, Side side) const {
  return chunk == 0 && std::ranges::count(launches_, side, &Launch::side) != 0;
}

void PassTable::run(std::size_t /*chunk*/, Side side, std::span<void* const> bases, const StreamRef& stream,
                    const std::uint64_t* /*rounds*/, const CompletionFlag& /*completion*/) const {
  for (const Launch& launch : launches_) {
    if (launch.side != side) continue;
    FieldPass pass = launch.pass;
    for (const auto& [number, fields, results, place] : launch.slots) {
      const auto read = [&](std::size_t field) {
        return launch.boxes.empty() ? nullptr : static_cast<const std::byte*>(bases[field]);
      };
      pass.reductions[pass.count++] = {combine_of(fields.kind),
                                       fields.kind == ReductionKind::Dot,
                                       fields.where.has_value(),
                                       {read(fields.first), read(fields.second)},
                                       static_cast<PartialResult*>(bases[partials_]) + number,
                                       results ? static_cast<double*>(bases[*results]) + number : nullptr,
                                       place ? static_cast<std::int64_t*>(bases[*place]) : nullptr};
    }
    side == Side::Host ? run_pass_on_host(pass) : communication().run_pass(pass, stream.native);
  }
}

std::size_t PassTable::bytes() const {
  std::size_t bytes = 0;
  for (const Launch& launch : launches_) bytes += launch.on_device.bytes();
  return bytes;
}

void PassTable::release_idle() noexcept {
  for (Launch& launch : launches_) launch.on_device.release_idle();
}

}  // namespace twinmem::mpi::detail

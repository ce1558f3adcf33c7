// Compares redistributions and halos of fields in random layouts with one undivided array.
#include <list>

#include "mpi/stored_field.hpp"

namespace twinmem::test {
namespace {

using Stored = StoredField<std::int32_t>;

Point draw_ghosts(int axes, std::mt19937& random) {
  Point ghost = {};
  for (std::size_t axis = 0; std::cmp_less(axis, axes); ++axis) ghost[axis] = static_cast<int>(random() % 3);
  return ghost;
}

/// Returns boxes that may overlap, and may go round a periodic axis more than once.
std::vector<mpi::Patch> draw_targets(const mpi::Domain& domain, std::mt19937& random) {
  std::vector<mpi::Patch> targets(random() % 4);
  for (mpi::Patch& target : targets) {
    for (std::size_t axis = 0; std::cmp_less(axis, domain.axes); ++axis) {
      const int cells = domain.cells[axis];
      const auto up_to = [&](int most) {
        return static_cast<int>(random() % static_cast<unsigned>(most + 1));
      };
      target.cells[axis] = up_to(domain.periodic[axis] ? cells + 3 : cells);
      target.first[axis] =
          domain.periodic[axis] ? up_to(4 * cells) - (2 * cells) : up_to(cells - target.cells[axis]);
    }
  }
  return targets;
}

/// Returns true if a cell of `target` that is adjacent to the value at `point` has a source.
bool has_source(const mpi::Patch& target, const Point& point, const FieldKind& kind,
                const CutDomain& sources) {
  bool found = false;
  for_each_index({}, {1 + kind.stagger[0], 1 + kind.stagger[1], 1 + kind.stagger[2]},
                 [&](const Point& shift) {
                   const Point cell = {point[0] - shift[0], point[1] - shift[1], point[2] - shift[2]};
                   for (std::size_t axis = 0; axis < 3; ++axis) {
                     const int index = kind.missing[axis] ? 0 : cell[axis] - target.first[axis];
                     if (index < 0 || index >= target.cells[axis]) return;
                   }
                   found = found || owned_index(cell, {}, sources.domain, sources.all).has_value();
                 });
  return found;
}

void redistribute_at_random(std::mt19937& random, Transport transport) {
  const mpi::Domain domain = random_domain(random);
  const CutDomain sources = random_cut(domain, random);
  std::mt19937 own = own_generator(random);
  mpi::Layout from = {sources.mine, draw_ghosts(domain.axes, own)};
  mpi::Layout to = {random() % 2 == 0 ? random_cut(domain, random).mine : draw_targets(domain, own),
                    draw_ghosts(domain.axes, own)};
  std::vector<FieldKind> kinds(1 + (random() % 2));
  for (FieldKind& kind : kinds) {
    kind = FieldKind::draw(domain.axes, true, random);
    for (std::size_t axis = 0; axis < 3; ++axis) {
      if (!kind.missing[axis]) continue;
      for (mpi::Patch& target : to.patches) target.first[axis] = 0;
    }
  }
  mpi::Redistribution redistribution(MPI_COMM_WORLD, domain, from, to, {.transport = transport});
  int is_refused = 0;
  for (const FieldKind& kind : kinds) {
    for (const mpi::Patch& target : to.patches)
      is_refused += lies_above_gap(target, kind, sources, true) ? 1 : 0;
  }
  MPI_Allreduce(MPI_IN_PLACE, &is_refused, 1, MPI_INT, MPI_MAX, MPI_COMM_WORLD);

  const std::array<OwnedStream, 2> streams;
  for (int call = 0; call < 2; ++call) {  // Each rank may move its fields between the two calls.
    const bool all_on_device = random() % 3 == 0;
    const auto memory = [&] { return all_on_device ? Memory::Device : draw_memory(own); };
    std::list<Stored> stored;
    std::vector<mpi::FieldCopy> copies;
    for (const FieldKind& kind : kinds) {
      Stored& source = stored.emplace_back(from.patches, domain.axes, from.ghost, kind, memory(), -1, own);
      source.for_each(
          [&](const auto& at) { at.value = at.is_ghost ? -2 : id_of(at.point, at.component, domain); });
      source.store();
      Stored& target = stored.emplace_back(to.patches, domain.axes, to.ghost, kind, memory(), -3, own);
      target.store();
      target.for_each([&](const auto& at) {
        if (has_source(at.patch, at.point, kind, sources)) at.value = id_of(at.point, at.component, domain);
      });
      copies.push_back({source.field(), to.patches.empty() ? mpi::Field{} : target.field()});
    }
    if (is_refused != 0) {
      EXPECT_TRUE(throws<Error>([&] { redistribution.copy(copies); }, {"source patches do not reach"}));
      return;
    }
    if (random() % 2 == 0) {
      redistribution.copy(copies, own() % 2 == 0 ? Stream{} : Stream(streams[0]));
    } else {
      mpi::BoundExchange bound = redistribution.bind(copies);
      for (auto rounds = random() % 3; rounds > 0; --rounds) bound.enqueue(streams[0]);
      bound.start(streams[0]);
      bound.finish(streams[1]);
    }
    for (const OwnedStream& stream : streams) stream.wait();
    for (const Stored& field : stored) EXPECT_TRUE(field.matches());
  }
}

TEST(RandomRedistributions, MatchOneUndividedArrayOnEveryTransport) { for_each_case(redistribute_at_random); }

TEST(RandomGrids, ExchangeSurfaceAndVolumeFieldsThatEachRankStoresInItsOwnWay) {
  for_each_case([](std::mt19937& random, Transport transport) {
    Decomposition mesh(random);
    mesh.corners = true;
    const Cartesian comm(mesh.sizes, mesh.periodic);
    mpi::HaloPlan plan = make_plan(comm, mesh, transport, random() % 3 == 0);
    const CutDomain cut = cut_of(mesh, comm.coordinates());
    std::mt19937 own = own_generator(random);
    const std::array kinds = {FieldKind::draw(cut.domain.axes, true, random),
                              FieldKind::draw(cut.domain.axes, true, random)};
    const Memory memory = draw_memory(own);
    // The second plain call has the signature of the first, and other orders.
    for (int call = 0; call < 3; ++call) {
      std::list<Stored> stored;
      std::vector<mpi::Field> fields;
      for (const FieldKind& kind : kinds) {
        // Each layer of ranks has its own copy of a surface field, and a layer without cells exchanges
        // nothing.
        const auto layer =
            static_cast<std::size_t>(std::ranges::find(kind.missing, true) - kind.missing.begin());
        const int offset = layer == 3 ? 0 : 1000000 * comm.coordinates()[layer];
        const bool exchanges = layer == 3 || cut.mine[0].cells[layer] != 0;
        Stored& field = stored.emplace_back(cut.mine, cut.domain.axes, mesh.ghost, kind, memory, -1, own);
        field.for_each([&](const auto& at) {
          if (!at.is_ghost) at.value = offset + id_of(at.point, at.component, cut.domain);
        });
        field.store();
        field.for_each([&](const auto& at) {
          if (exchanges && owned_index(at.point, kind, cut.domain, cut.all))
            at.value = offset + id_of(at.point, at.component, cut.domain);
        });
        fields.push_back(field.field());
      }
      call < 2 ? plan.exchange(fields) : plan.bind(fields).enqueue({});
      for (const Stored& field : stored) EXPECT_TRUE(field.matches());
    }
  });
}

}  // namespace
}  // namespace twinmem::test

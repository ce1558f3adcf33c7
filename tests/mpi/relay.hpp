#pragma once

#include <algorithm>
#include <vector>

#include "mpi/world.hpp"

namespace twinmem::test {

/// Ranks in a ring, each with a ghost, a cell and a ghost of `width` bytes. In each step a cell gets a value
/// made from its lower ghost, so one stale or early ghost spoils every later step.
class Relay {
 public:
  explicit Relay(const mpi::PlanOptions& options, std::size_t width = 5,
                 const AllocOptions& memory = {.kind = AllocKind::Device})
      : plan(ring(), {.cells = {1, 1, 1}, .ghost = {1, 0, 0}}, options),
        row(3 * width, memory),
        width_(width) {
    data_ = memory.kind == AllocKind::HostOnly ? row.data() : row.device_data();
    on_host_ = memory.kind == AllocKind::HostOnly;
    fill(data_, row.size(), std::uint8_t{0});
  }

  mpi::Field field() const { return mpi::field(data_).components(width_, mpi::ComponentAxis::First); }
  mpi::BoundExchange bind() { return plan.bind({field()}); }

  /// The half of a step that comes before the exchange.
  void compute(Stream stream) const {
    const Transform step = {data_ + width_, data_, width_, 3, plus(world_rank())};
    if (!on_host_) return launch(step, stream);
    stream.enqueue([step] {
      std::transform(step.from, step.from + step.count, step.to,
                     [&](std::uint8_t ghost) { return next(ghost, step.plus); });
    });
  }

  /// It waits for all work.
  testing::AssertionResult is_after(int steps) const {
    std::vector<std::uint8_t> cells(static_cast<std::size_t>(world_size()));
    for (int step = 0; step < steps; ++step) {
      std::ranges::rotate(cells, cells.end() - 1);
      for (int rank = 0; std::uint8_t& cell : cells) cell = next(cell, plus(rank++));
    }
    Bytes expected;
    for (const int offset : {-1, 0, 1})
      expected.insert(expected.end(), width_, cells[static_cast<std::size_t>(rank_after(offset))]);
    if (peek(data_, row.size()) == expected) return testing::AssertionSuccess();
    return testing::AssertionFailure() << "the row is not that of step " << steps << ". " << plan.explain();
  }

  // NOLINTBEGIN(*-non-private-member-variables-in-classes)
  mpi::HaloPlan plan;
  Array<std::uint8_t> row;
  // NOLINTEND(*-non-private-member-variables-in-classes)

 private:
  static std::uint8_t plus(int rank) { return static_cast<std::uint8_t>((2 * rank) + 1); }
  static std::uint8_t next(std::uint8_t ghost, std::uint8_t plus) {
    return static_cast<std::uint8_t>((3 * ghost) + plus);
  }

  std::size_t width_;
  std::uint8_t* data_;
  bool on_host_;
};

/// Runs once for each transport that can work here.
template <class Body>
void on_each_transport(const Body& body) {
  for (const Transport transport : transports()) {
    SCOPED_TRACE(testing::Message() << "transport " << static_cast<int>(transport));
    body(transport);
    MPI_Barrier(MPI_COMM_WORLD);
  }
}

}  // namespace twinmem::test

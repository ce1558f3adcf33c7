// This file holds stages 2 to 5, which run on every backend.
#pragma once

#include <algorithm>

#include <twinmem/mpi.hpp>

#include "problem.hpp"

namespace tutorial {

namespace mpi = twinmem::mpi;

/// Calls `stage` with a stream and two arrays, of which the first has the starting values. `stage` returns
/// the time of its steps.
template <class Stage>
Outcome on_arrays(const Problem& p, const Stage& stage) {
  const twinmem::OwnedStream stream;
  twinmem::Array<double> u(p.start.size(), {.label = "u"}), next(p.start.size(), {.label = "next"});
  std::copy(p.start.begin(), p.start.end(), u.begin());
  u.to_device();

  const double seconds = stage(p, u, next, stream);
  u.to_host();
  return {{u.begin(), u.end()}, seconds};
}

using Values = twinmem::Array<double>;

inline double with_syncs(const Problem& p, Values& u, Values& next, twinmem::Stream stream) {
  using twinmem::region;
  return seconds_for(p, [&] {
    for (int step = 0; step < p.steps; ++step) {
      twinmem::to_host({region(&u[p.row()], p.row()), region(&u[p.owned()], p.row())}, stream);
      stream.wait();
      swap_rows(p, u.data());
      twinmem::to_device({region(u.data(), p.row()), region(&u[p.row() + p.owned()], p.row())}, stream);
      diffuse(p, u.device_data(), next.device_data(), stream);
      u.swap(next);
    }
    stream.wait();
  });
}

inline mpi::HaloPlan plan_for(const Problem& p) {
  mpi::HaloPlan plan(p.ring, {.cells = {p.width, p.rows}, .ghost = {0, 1}});
  return plan;
}

inline double with_a_plan(const Problem& p, Values& u, Values& next, twinmem::Stream stream) {
  mpi::HaloPlan plan = plan_for(p);
  return seconds_for(p, [&] {
    for (int step = 0; step < p.steps; ++step) {
      plan.exchange({mpi::field(u.device_data())}, {.stream = stream});
      diffuse(p, u.device_data(), next.device_data(), stream);
      u.swap(next);
    }
    stream.wait();
  });
}

template <bool FromAGraph>
double bound(const Problem& p, Values& u, Values& next, twinmem::Stream stream) {
  mpi::HaloPlan plan = plan_for(p);
  mpi::BoundExchange ghosts_of_u = plan.bind({mpi::field(u.device_data())});
  mpi::BoundExchange ghosts_of_next = plan.bind({mpi::field(next.device_data())});
  const auto two_steps = [&] {
    ghosts_of_u.enqueue(stream);
    diffuse(p, u.device_data(), next.device_data(), stream);
    ghosts_of_next.enqueue(stream);
    diffuse(p, next.device_data(), u.device_data(), stream);
  };

  double seconds = 0;
  if constexpr (FromAGraph) {
    twinmem::Graph graph(stream, two_steps);
    seconds = seconds_for(p, [&] {
      for (int step = 0; step < p.steps; step += 2) graph.launch(stream);
      stream.wait();
    });
  } else {
    seconds = seconds_for(p, [&] {
      for (int step = 0; step < p.steps; step += 2) two_steps();
      stream.wait();
    });
  }
  return seconds;
}

}  // namespace tutorial

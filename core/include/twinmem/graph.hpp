// Declares `Graph`, the counterpart of a CUDA graph on every backend.
#pragma once

#include <functional>
#include <memory>

#include <twinmem/export.hpp>
#include <twinmem/stream.hpp>

namespace twinmem {

/// Records the work that a function enqueues on a stream, so that it can be launched many times. Each launch
/// costs the host about as much as one kernel launch. One thread at a time may use a graph.
///
/// The function may enqueue kernels, `Stream::enqueue` work, syncs of pinned blocks, `copy`, `fill` and bound
/// exchanges. It must put them on the graph's stream, or on a stream that has joined it through an `Event` or
/// a CUDA event. If the function allocates and releases a block, the graph keeps that memory, and reuses it
/// for the function's later `Device` blocks.
///
/// Calls that cannot be replayed throw `Error` inside the function. These include waits, tracked access and
/// calls with no stream. A release cannot throw, so the release of a block that was allocated outside makes
/// the graph's constructor throw instead. On the `cpu` backend, a launch throws these errors.
class TWINMEM_EXPORT Graph {
 public:
  /// Makes an empty graph, which cannot be launched.
  Graph() noexcept;
  /// Calls `work` once and records what it enqueues on `stream`, without running any of that. On the `cpu`
  /// backend, where streams run work at once, the graph instead keeps `work` and calls it at each launch.
  /// Whatever `work` refers to must therefore outlive the graph.
  ///
  /// Throws `Error` if `work` is empty, or if `stream` is null or is already being captured. If `work`
  /// throws, the exception reaches the caller, and the stream stays usable.
  Graph(Stream stream, std::function<void()> work);
  Graph(Graph&& other) noexcept;
  Graph& operator=(Graph&& other) noexcept;
  Graph(const Graph&) = delete;
  Graph& operator=(const Graph&) = delete;
  /// Destroys the graph without blocking. Launches that have been enqueued still run.
  ~Graph();

  /// Enqueues the recorded work on `stream`, after the graph's previous launch. Any stream of the graph's
  /// device will do. With no stream, the work follows all device work, and is complete when the call returns.
  ///
  /// Throws `Error` if the graph is empty, or if the stream belongs to another device. Throws
  /// `InvalidPointer`, and runs nothing, if a block or a `Group`'s object that twinmem's calls in `work` used
  /// has been released or resized. twinmem cannot see which blocks your kernels use. On the `cpu` backend,
  /// the first launch runs `work` up to the call that uses such a block, and throws there.
  void launch(Stream stream);

 private:
  struct State;
  std::unique_ptr<State> state_;
};

}  // namespace twinmem

#pragma once

#include <functional>
#include <memory>

#include <twinmem/export.hpp>
#include <twinmem/stream.hpp>

namespace twinmem {

/// What `work` puts on a stream, recorded once and launched many times, each for about the price of one
/// kernel.
///
/// Inside `work`, kernels, `enqueue`, syncs of pinned blocks, `copy`, `fill` and bound exchanges go on the
/// graph's stream, or on one that has joined it through an `Event` or a CUDA event. The memory of a block
/// that is allocated and released there stays with the graph, whose later `Device` blocks reuse it. Whatever
/// could not be replayed throws `Error`: waits, tracked access, calls with no stream, and the release of a
/// block from outside. One thread uses a graph at a time.
class TWINMEM_EXPORT Graph {
 public:
  /// It is empty, and cannot be launched.
  Graph() noexcept;
  /// Calls `work` once, and runs nothing that it queues. On `cpu`, where streams run work at once, `work` is
  /// kept and called at each launch instead, so what it refers to must outlive the graph. If `work` throws,
  /// the stream is as it was.
  Graph(Stream stream, std::function<void()> work);
  Graph(Graph&& other) noexcept;
  Graph& operator=(Graph&& other) noexcept;
  Graph(const Graph&) = delete;
  Graph& operator=(const Graph&) = delete;
  /// Never blocks. Launches that are pending still run.
  ~Graph();

  /// Queues the work on any stream of the same device, after the graph's previous launch. With no stream it
  /// follows all device work, and is complete on return. Throws `InvalidPointer`, and runs nothing, if a
  /// block or a `Group`'s object that twinmem's calls in `work` used has been released or resized; it cannot
  /// see what your kernels use. On `cpu`, the first launch runs `work` as far as the call that uses such a
  /// block, and throws there.
  void launch(Stream stream);

 private:
  struct State;
  std::unique_ptr<State> state_;
};

}  // namespace twinmem

#pragma once

#include <memory>
#include <vector>

#include "exchange/attendant.hpp"
#include "exchange/bound_state.hpp"
#include "exchange/circuit.hpp"

namespace twinmem::mpi::detail {

/// A bound exchange that is only work on a stream. This class puts it there, in order with the fields' other
/// uses; its `Circuit` sees to the rest.
class StreamedExchange final : public BoundState, public std::enable_shared_from_this<StreamedExchange> {
 public:
  /// `start_writes` says whether starting changes the fields.
  StreamedExchange(std::shared_ptr<Circuit> circuit, std::vector<Operand> fields, bool start_writes,
                   int device);
  StreamedExchange(const StreamedExchange&) = delete;
  StreamedExchange& operator=(const StreamedExchange&) = delete;
  ~StreamedExchange() override { release("binding has failed"); }

  void disown_results() noexcept override { disown(*outcomes_); }

 private:
  class InGraph;

  void submit(Halves halves, Stream stream, const StreamRef& on) override;
  void enquire() const noexcept override;
  void check_peers() const override;
  void tell_peers(const Failure& cause) noexcept override;
  void drop_buffers() noexcept override;

  void queue(Halves halves, const StreamRef& stream);
  void capture_in_graph(Halves halves, const StreamRef& stream);
  void capture_elsewhere(Halves halves, const StreamRef& stream);
  void put_on(const StreamRef& stream, Halves halves);
  /// Between `start` and `finish`, at either end of a graph.
  void gather_on(const StreamRef& stream);
  /// In a handler, for a failure that the program hears of in another way than from a wait.
  void halt() const noexcept;
  /// A device that has faulted never runs the queued rounds, so the peers must not wait for them.
  void halt_if_the_device_failed() const noexcept;
  /// The stream's later results depend on the rounds that have been queued so far.
  void add_queued_rounds(const StreamRef& stream);
  Access access_of(Halves halves) const {
    return halves.finish || start_writes_ ? Access::ReadWrite : Access::Read;
  }
  void count_queued(std::uint64_t rounds);

  Attendant& attendant_;
  std::shared_ptr<Circuit> circuit_;  // null once it has been released
  std::shared_ptr<RoundOutcomes> outcomes_;
  std::vector<Operand> fields_;
  bool start_writes_;
  Position position_;
  Position captured_;          // in captures that are not a `Graph`'s
  std::vector<Lease> leases_;  // on the fields, while work is being submitted
};

}  // namespace twinmem::mpi::detail

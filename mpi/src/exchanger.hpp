#pragma once

#include <memory>
#include <span>
#include <string>
#include <vector>

#include "flight.hpp"

namespace twinmem::mpi::detail {

/// A plan's state. It turns a call into a program, finds it a flight, and makes a failure everyone's.
class Exchanger {
 public:
  /// Collective.
  Exchanger(MPI_Comm comm, const PlanOptions& options, std::string_view name);
  Exchanger(const Exchanger&) = delete;
  Exchanger& operator=(const Exchanger&) = delete;
  ~Exchanger();

  const Communicator& comm() const { return *comm_; }
  int device() const { return device_; }
  Pattern& pattern() const { return *pattern_; }

  /// Waits for this rank's kernels. Returns what stands in the way of a new pattern, if anything.
  std::string quiesce();
  /// Collective, once all ranks are known to be quiet.
  void set_pattern(std::unique_ptr<Pattern> pattern);

  Flight& begin(std::span<const Field> fields, const ExchangeOptions& options, bool ends_at_once);
  bool progress(Flight& flight);
  void end(Flight& flight);
  void abandon(Flight& flight) noexcept;

  std::string explain() const { return links_.explain(pattern_->peers()); }

 private:
  Call prepare(std::span<const Field> fields, const ExchangeOptions& options, const StreamRef& stream);

  std::shared_ptr<const Program> compile(const Call& call, Terms terms);
  Flight& idle_flight();

  /// Once peers are involved, a failure leaves them waiting unless they are told.
  template <class Work>
  auto or_fail(Flight* flight, const Work& work);

  std::shared_ptr<Communicator> comm_;
  int device_;
  Links links_;
  Ipc ipc_;
  Wire wire_;
  std::unique_ptr<Pattern> pattern_;
  std::vector<std::shared_ptr<const Program>> programs_;
  std::vector<std::unique_ptr<Flight>> flights_;
  std::vector<FieldLayout> layouts_;
  std::vector<Operand> operands_;
  std::string refusal_;  // why the latest call was refused before any message, if it was
};

}  // namespace twinmem::mpi::detail

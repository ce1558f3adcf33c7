#pragma once

#include <memory>
#include <span>
#include <string>
#include <vector>

#include "comm/collective.hpp"
#include "flight.hpp"

namespace twinmem::mpi::detail {

/// A plan's state. It turns a call into a program, finds it a flight, and makes a failure everyone's.
class Exchanger {
 public:
  Exchanger(std::shared_ptr<OwnedCommunicator> comm, const PlanOptions& options);
  Exchanger(const Exchanger&) = delete;
  Exchanger& operator=(const Exchanger&) = delete;
  ~Exchanger();

  const Communicator& comm() const { return mailbox_.comm(); }
  int device() const { return device_; }
  Pattern& pattern() const { return *pattern_; }

  // These three are for use inside `collectively`.

  /// Waits for this rank's kernels. Throws if the plan has failed, or an exchange is in flight.
  void require_quiet();
  /// Every rank has called `require_quiet`. If it throws, the plan is as it was.
  void set_pattern(std::unique_ptr<Pattern> pattern);
  /// A whole exchange that fails on every rank or on none, and then leaves no message behind.
  void exchange_collectively(const Field& field, Operation operation);

  /// Call it in a handler. The latest call was refused before any message. If no other follows, peers that
  /// made it without the mistake are told when the plan is destroyed.
  void note_refusal() noexcept { refusal_ = Failure::of_current_exception(comm().rank); }
  void require_working() const { mailbox_.require_working(); }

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

  Mailbox mailbox_;
  TermsBook terms_;
  int device_;
  Links links_;
  Ipc ipc_;
  std::unique_ptr<Pattern> pattern_;
  std::vector<std::shared_ptr<const Program>> programs_;
  std::vector<std::unique_ptr<Flight>> flights_;
  std::vector<FieldLayout> layouts_;
  std::vector<Operand> operands_;
  std::optional<Failure> refusal_;
};

/// Collective. `make_pattern` is given the new plan's state, and runs inside `collectively`.
template <class MakePattern>
std::shared_ptr<Exchanger> make_plan(MPI_Comm original, const PlanOptions& options, std::string_view name,
                                     const MakePattern& make_pattern) {
  OwnedCommunicator duplicate(original, name);
  const Communicator comm = duplicate.get();
  std::shared_ptr<OwnedCommunicator> shared;  // it must outlive the ranks' agreement on a failure
  std::shared_ptr<Exchanger> plan;
  collectively(comm, name, [&] {
    shared = std::make_shared<OwnedCommunicator>(std::move(duplicate));
    plan.reset(new Exchanger(shared, options), [](const Exchanger* ended) {
      if (!in_forked_child()) delete ended;
    });
    plan->set_pattern(make_pattern(*plan));
  });
  return plan;
}

}  // namespace twinmem::mpi::detail

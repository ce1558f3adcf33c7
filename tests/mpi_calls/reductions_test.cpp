// Random reductions must leave what the same calls leave in host buffers.
#include <algorithm>
#include <array>
#include <numeric>

#include "mpi_calls/collective_forms.hpp"

namespace twinmem::test {
namespace {

/// A user's operation is given the program's own datatype, and buffers of that layout.
MPI_Datatype type_of_reduction = MPI_DATATYPE_NULL;

// NOLINTNEXTLINE(readability-non-const-parameter): MPI fixes the signature
void add_bytes(void* in, void* in_out, int* count, MPI_Datatype* type) {
  EXPECT_EQ(*type, type_of_reduction);
  const int size = *count * size_of(*type);
  if (size == 0) return;
  std::array<Bytes, 2> packed = {Bytes(static_cast<std::size_t>(size) + 1),
                                 Bytes(static_cast<std::size_t>(size) + 1)};
  std::array<int, 3> positions = {};
  MPI_Pack(in, *count, *type, packed[0].data(), size, positions.data(), MPI_COMM_SELF);
  MPI_Pack(in_out, *count, *type, packed[1].data(), size, &positions[1], MPI_COMM_SELF);
  std::ranges::transform(packed[0], packed[1], packed[1].begin(), std::plus<std::uint8_t>());
  MPI_Unpack(packed[1].data(), size, &positions[2], in_out, *count, *type, MPI_COMM_SELF);
}

/// Holds a predefined operation on a predefined type, or the user's operation on any type.
class AnyOperation {
 public:
  explicit AnyOperation(Trial& trial, bool takes_any_type = false) {
    const int kind = trial.shared().between(0, 3);
    if (kind == 1) std::tie(type, op) = std::pair(MPI_SHORT_INT, MPI_MINLOC);
    if (kind < 2) return;
    const unsigned seed = trial.signature();
    type = type_of_reduction =
        takes_any_type ? trial.types().make(seed, seed) : trial.types().make_ordinary(seed, seed);
    MPI_Op_create(add_bytes, 1, &op);
    is_users_ = true;
  }
  AnyOperation(const AnyOperation&) = delete;
  AnyOperation& operator=(const AnyOperation&) = delete;
  ~AnyOperation() {
    if (is_users_) MPI_Op_free(&op);
  }

  // NOLINTBEGIN(*-non-private-member-variables-in-classes)
  MPI_Datatype type = MPI_UNSIGNED;
  MPI_Op op = MPI_SUM;
  // NOLINTEND(*-non-private-member-variables-in-classes)

 private:
  bool is_users_ = false;
};

TEST(Reductions, Reduce) {
  expect_same_as_on_host(40, [](Trial& trial) {
    const AnyCommunicator on(trial);
    const AnyOperation by(trial);
    const int count = trial.shared().between(1, 5);
    const bool is_in_place = trial.shared().one_in(3) && on.is_root && !on.is_inter;
    void* const in = is_in_place    ? MPI_IN_PLACE
                     : on.is_member ? trial.buffer(by.type, count)
                                    : garbage_address();
    void* const out = on.is_root ? trial.buffer(by.type, count) : nullptr;
    ANY_FORM(trial, Reduce, Ireduce, in, out, count, by.type, by.op, on.root, on.comm);
  });
}

TEST(Reductions, AllreduceAndScans) {
  expect_same_as_on_host(60, [](Trial& trial) {
    const int call = trial.shared().between(0, 2);
    const AnyCommunicator on(trial, call == 0);
    const AnyOperation by(trial);
    const int count = trial.shared().between(1, 5);
    void* const in = trial.shared().one_in(3) && !on.is_inter ? MPI_IN_PLACE : trial.buffer(by.type, count);
    std::byte* const out = trial.buffer(by.type, count);
    if (call == 0) ANY_FORM(trial, Allreduce, Iallreduce, in, out, count, by.type, by.op, on.comm);
    if (call == 1) ANY_FORM(trial, Scan, Iscan, in, out, count, by.type, by.op, on.comm);
    if (call == 2) ANY_FORM(trial, Exscan, Iexscan, in, out, count, by.type, by.op, on.comm);
    if (call == 2 && own_rank() == 0) trial.refill(out);  // MPI leaves this result undefined.
  });
}

TEST(Reductions, ReduceScatter) {
  expect_same_as_on_host(40, [](Trial& trial) {
    const AnyCommunicator on(trial);
    const AnyOperation by(trial);
    const int ranks = rank_count(on.comm);
    const bool is_block = trial.shared().one_in(2);
    // The two groups of an inter-communicator must have the same total.
    std::vector<int> counts(static_cast<std::size_t>(ranks), on.peers);
    if (!is_block && !on.is_inter)
      std::ranges::generate(counts, [&] { return trial.shared().between(0, 3); });
    const int total = std::reduce(counts.begin(), counts.end());
    const int own = counts.at(static_cast<std::size_t>(own_rank(on.comm)));
    const bool is_in_place = trial.shared().one_in(3) && !on.is_inter;
    void* const in = is_in_place ? MPI_IN_PLACE : trial.buffer(by.type, total);
    std::byte* const out = trial.buffer(by.type, is_in_place ? total : own);
    if (is_block) {
      ANY_FORM(trial, Reduce_scatter_block, Ireduce_scatter_block, in, out, own, by.type, by.op, on.comm);
    } else {
      ANY_FORM(trial, Reduce_scatter, Ireduce_scatter, in, out, counts.data(), by.type, by.op, on.comm);
    }
    if (!is_in_place) return;
    // MPI leaves undefined what follows this rank's result, so only that result is kept.
    MPI_Sendrecv(out, own, by.type, 0, 0, trial.buffer(by.type, own), own, by.type, 0, 0, MPI_COMM_SELF,
                 MPI_STATUS_IGNORE);
    trial.refill(out);
  });
}

TEST(Reductions, ReduceLocal) {
  expect_same_as_on_host(60, [](Trial& trial) {
    const AnyOperation by(trial, true);
    const int count = trial.shared().between(0, 5);
    void* const in = trial.buffer(by.type, count);
    MPI_Reduce_local(in, trial.buffer(by.type, count), count, by.type, by.op);
  });
}

}  // namespace
}  // namespace twinmem::test

// Compares transposes and gathers with plain copies, and with a transpose that is written by hand.
#include <fmt/core.h>

#include <algorithm>
#include <stdexcept>

#include "fields.hpp"
#include "pencils_by_hand.hpp"

namespace bench {
namespace {

namespace mpi = twinmem::mpi;

enum class Call : std::uint8_t { Copy, Bind };

std::string_view name_of(Call call) { return call == Call::Copy ? "`copy`" : "`bind`"; }

/// Returns the elements of `array`, in which each cell of a domain of up to 1024³ has a value of its own.
std::vector<double> numbered(const PatchArray& array) {
  return array.values<double>([](const Triple& cell) { return (cell[2] * 1024 + cell[1]) * 1024 + cell[0]; });
}

/// Holds a redistribution of one field of doubles from the device. A rank without a target has no `to`.
class Copy {
 public:
  Copy(const mpi::Domain& domain, const PatchArray& from, const std::optional<PatchArray>& to,
       twinmem::AllocKind target_kind)
      : source_(upload(numbered(from))),
        target_(to ? to->size() : 0, {.kind = target_kind}),
        expected_(to ? numbered(*to) : std::vector<double>()),
        plan_(MPI_COMM_WORLD, domain, from.layout(), to ? to->layout() : mpi::Layout{}),
        fields_{mpi::field(source_.data()), to ? mpi::field(target_.data()).order(to->order) : mpi::Field()},
        bound_(plan_.bind({fields_})) {
    for (const Call call : {Call::Copy, Call::Bind}) verify(name_of(call), [&] { enqueue(call); });
  }

  void enqueue(Call call) {
    if (call == Call::Copy) {
      plan_.copy({fields_}, stream_);
    } else {
      bound_.enqueue(stream_);
    }
  }

  /// Clears the target, and throws unless `work` then gives it the right values.
  void verify(std::string_view name, const std::function<void()>& work) {
    if (!target_.empty()) twinmem::fill(target_.data(), target_.size(), -1.0);
    work();
    stream_.wait();
    if (!target_.empty() && download(target_) != expected_)
      throw std::runtime_error(fmt::format("{} gave wrong values", name));
  }

  const double* source() const { return source_.data(); }
  double* target() { return target_.data(); }
  const std::vector<double>& expected() const { return expected_; }
  twinmem::Stream stream() const { return stream_; }

 private:
  twinmem::OwnedStream stream_;
  twinmem::Array<double> source_;
  twinmem::Array<double> target_;
  std::vector<double> expected_;
  mpi::Redistribution plan_;
  mpi::FieldCopy fields_;
  mpi::BoundExchange bound_;
};

/// Holds a `Copy`, and a dense array on the device that `cudaMemcpyAsync` copies into the same target.
class CopyAndMemcpy : public Copy {
 public:
  CopyAndMemcpy(const mpi::Domain& domain, const PatchArray& from, const std::optional<PatchArray>& to,
                twinmem::AllocKind target_kind)
      : Copy(domain, from, to, target_kind) {
    if (to) dense_ = upload(expected());
    verify("cudaMemcpyAsync", [this] { enqueue_memcpy(); });
  }

  void enqueue_memcpy() {
    if (dense_.empty()) return;
    check(cudaMemcpyAsync(target(), dense_.data(), dense_.size() * sizeof(double), cudaMemcpyDefault,
                          stream().native()));
  }

 private:
  twinmem::Array<double> dense_;
};

/// Holds the pencil transpose of `HandWrittenPencils`, and the same as a `Copy`.
class Pencils : public Copy {
 public:
  explicit Pencils(int rank)
      : Copy(domain, {mpi::decompose(MPI_COMM_WORLD, domain, {1, 2, 1})},
             PatchArray{mpi::decompose(MPI_COMM_WORLD, domain, {2, 1, 1}), 0, {1, 0, 2}},
             twinmem::AllocKind::Device),
        by_hand_(rank, stream().native()) {
    verify("MPI_Alltoall", [this] { with_alltoall(); });
    verify("MPI_Alltoallv", [this] { with_alltoallv(); });
  }

  void with_alltoall() { by_hand_.with_alltoall(source(), target()); }
  void with_alltoallv() { by_hand_.with_alltoallv(source(), target()); }

 private:
  static constexpr int cells = HandWrittenPencils::cells;
  static constexpr mpi::Domain domain = {.cells = {cells, cells, cells}};

  HandWrittenPencils by_hand_;
};

/// Returns a contender's function that makes `calls` calls of `enqueue(fixture)`, and then waits for them.
template <class Fixture, class Enqueue>
std::function<void(benchmark::State&)> batch(const OnDemand<Fixture>& fixture, int calls, Enqueue enqueue) {
  return fixture.timed([=](Fixture& copy) {
    for (int call = 0; call < calls; ++call) std::invoke(enqueue, copy);
    copy.stream().wait();
  });
}

/// Times batches of calls, since a wait after each would add the same few microseconds to both sides.
void add_transposes() {
  constexpr int calls = 20;
  const mpi::Domain domain = {.cells = {256, 256, 256}};
  const mpi::Patch whole = {.cells = domain.cells};
  std::string letters = "xyz";
  Triple order = {0, 1, 2};
  do {
    const OnDemand<CopyAndMemcpy> fixture(domain, PatchArray{whole}, PatchArray{whole, 0, order},
                                          twinmem::AllocKind::Device);
    for (const Call call : {Call::Copy, Call::Bind}) {
      add({fmt::format("Transposing 256³ from xyz to {}, {}", letters, name_of(call)),
           1,
           {{"twinmem", batch(fixture, calls, [=](Copy& copy) { copy.enqueue(call); })},
            {"a copy on the device", batch(fixture, calls, &CopyAndMemcpy::enqueue_memcpy), "0.8"}},
           calls,
           9});
    }
    std::ranges::next_permutation(letters);
  } while (std::ranges::next_permutation(order).found);
}

/// Waits after each transpose, so that twinmem cannot overlap one with the next.
void add_pencils(int rank) {
  const OnDemand<Pencils> fixture(rank);
  for (const Call call : {Call::Copy, Call::Bind}) {
    add({fmt::format("Pencil transpose of 256³, {}, 2 ranks", name_of(call)),
         3,
         {{"twinmem", batch(fixture, 1, [=](Copy& copy) { copy.enqueue(call); })},
          {"by hand, with `MPI_Alltoall`", batch(fixture, 1, &Pencils::with_alltoall), "5"},
          {"by hand, with a rank's own half kept on the device", batch(fixture, 1, &Pencils::with_alltoallv),
           "5"}},
         1,
         9});
  }
}

void add_gathers(int rank, int ranks) {
  for (const int ghost : {0, 1}) {
    const mpi::Domain domain = {.cells = {512, 512, 256}, .ghost = {ghost, ghost, ghost}};
    std::optional<PatchArray> whole;
    if (rank == 0) whole = PatchArray{{.cells = domain.cells}};
    const OnDemand<CopyAndMemcpy> fixture(domain, PatchArray{mpi::decompose(MPI_COMM_WORLD, domain), ghost},
                                          whole, twinmem::AllocKind::HostPinned);
    for (const Call call : {Call::Copy, Call::Bind}) {
      add({fmt::format("Gathering 512 MiB into a pinned array, {}, {}, {}", ghost_layers(ghost),
                       name_of(call), rank_count(ranks)),
           1,
           {{"twinmem", batch(fixture, 1, [=](Copy& copy) { copy.enqueue(call); })},
            {"one `cudaMemcpyAsync`", batch(fixture, 1, &CopyAndMemcpy::enqueue_memcpy), "0.8"}},
           1,
           7});
    }
  }
}

}  // namespace

void add_redistribution_contests(int rank, int ranks) {
  if (ranks == 1) {
    add_transposes();
  } else {
    add_pencils(rank);
  }
  add_gathers(rank, ranks);
}

}  // namespace bench

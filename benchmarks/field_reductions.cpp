// Compares bound reductions with CUB. Both leave their results on the device, and CUB never has ghosts.
#include <fmt/core.h>

#include <algorithm>
#include <cmath>
#include <map>
#include <random>
#include <stdexcept>

#include "cub_reductions.hpp"
#include "fields.hpp"

namespace bench {
namespace {

namespace mpi = twinmem::mpi;
using mpi::Reduction;

constexpr int calls_in_batch = 10;  // also in one graph

enum class Data : std::uint8_t { Smooth, SixtyDecades };
enum class Work : std::uint8_t {
  Sum,
  Dot,
  MinWithPlace,
  Three  ///< This computes u·v, u·u and the maximum of u, as an iterative solver might.
};

/// Returns the dense values of the cube `patch`. They have both signs, and differ for each `seed`.
template <class T>
std::vector<T> generate(const mpi::Patch& patch, Data data, unsigned seed) {
  if (data == Data::SixtyDecades) {
    std::mt19937_64 random(seed);
    std::uniform_real_distribution<double> uniform(-1, 1);
    return PatchArray{patch}.values<T>([&](const Triple& /*cell*/) {
      const double magnitude = std::exp(30 * std::log(10.0) * uniform(random));
      return std::copysign(magnitude, uniform(random));
    });
  }
  const int end = patch.first[2] + patch.cells[2];
  std::vector<double> wave(static_cast<std::size_t>(end));
  for (int i = 0; double& value : wave) value = std::sin(seed + 7.0 * i++ / patch.cells[0]);
  const auto at = [&](int i) { return wave[static_cast<std::size_t>(i)]; };
  return PatchArray{patch}.values<T>(
      [&](const Triple& cell) { return at(cell[0]) * at(cell[1]) + 0.5 * at(cell[2]); });
}

/// Holds a sum that the host has computed over all ranks, and the sum of the magnitudes of its terms.
struct HostSum {
  template <class Term>
  HostSum(std::size_t count, const Term& term) {
    long double sum = 0;
    long double magnitudes = 0;
    for (std::size_t i = 0; i < count; ++i) {
      sum += term(i);
      magnitudes += std::abs(term(i));
    }
    MPI_Allreduce(&sum, &value, 1, MPI_LONG_DOUBLE, MPI_SUM, MPI_COMM_WORLD);
    MPI_Allreduce(&magnitudes, &scale, 1, MPI_LONG_DOUBLE, MPI_SUM, MPI_COMM_WORLD);
  }

  /// Returns true if `result` is as close as additions in the precision of `T` should get.
  template <class T>
  bool matches(T result) const {
    return std::abs(result - value) <= (std::is_same_v<T, float> ? 1e-4 : 1e-11) * scale;
  }

  long double value = 0;
  long double scale = 0;
};

/// Holds the fields u and v on a cube for each rank, without ghosts and with one layer. The constructor binds
/// each of `works`, and checks its results and CUB's against the host's.
template <class T>
class Reductions {
 public:
  Reductions(int cells, Data data, const std::vector<Work>& works, int rank, int ranks)
      : patch_{{0, 0, rank * cells}, {cells, cells, cells}}, cub_(cells * cells * cells, stream_.native()) {
    const auto seed = static_cast<unsigned>(2 * rank);
    const std::vector<T> u = generate<T>(patch_, data, seed + 1);
    const std::vector<T> v = generate<T>(patch_, data, seed + 2);
    for (const int ghost : {0, 1}) {
      const mpi::Domain domain = {.cells = {cells, cells, ranks * cells}, .ghost = {ghost, ghost, ghost}};
      Operands& operands = operands_.emplace_back(
          Operands{mpi::PatchPlan(MPI_COMM_WORLD, domain, {&patch_, 1}), padded(u, ghost), padded(v, ghost)});
      for (const Work work : works)
        bound_[{work, ghost}] = operands.plan.bind_reduce(describe(work, operands), results_.data());
    }
    if (ranks > 1) total_ = mpi::bind_allreduce(MPI_COMM_WORLD, cub_results_.data(), 1, mpi::Reduce::Sum);
    for (const Work work : works) verify(work, u, v);
  }

  void enqueue(Work work, int ghost) { bound_.at({work, ghost}).enqueue(stream_); }

  /// On several ranks, this supports only `Sum` and `Dot`. One rank skips the allreduce, which it does not
  /// need.
  void enqueue_cub(Work work) {
    const T* const u = operands_[0].u.data();
    T* const results = cub_results_.data();
    if (work == Work::Sum) cub_.sum(u, results);
    if (work == Work::MinWithPlace) cub_.min(u, results, cub_place_.data());
    if (work == Work::Dot || work == Work::Three) cub_.dot(u, operands_[0].v.data(), results);
    if (work == Work::Three) {
      cub_.sum_squares(u, results + 1);
      cub_.max(u, results + 2);
    }
    if (total_) total_->enqueue(stream_);
  }

  /// Returns twinmem's first result and CUB's, and then clears both.
  std::pair<double, T> take_results() {
    const std::pair<double, T> results = {download(results_)[0], download(cub_results_)[0]};
    twinmem::fill(results_.data(), 1, std::numeric_limits<double>::quiet_NaN());
    twinmem::fill(cub_results_.data(), 1, std::numeric_limits<T>::quiet_NaN());
    return results;
  }

  twinmem::Stream stream() const { return stream_; }

 private:
  struct Operands {
    mpi::PatchPlan plan;
    twinmem::Array<T> u;
    twinmem::Array<T> v;
  };

  twinmem::Array<T> padded(const std::vector<T>& dense, int ghost) const {
    if (ghost == 0) return upload(dense);
    auto next = dense.begin();
    return upload(PatchArray{patch_, ghost}.values<T>([&](const Triple& /*cell*/) { return *next++; }));
  }

  std::vector<Reduction> describe(Work work, Operands& operands) {
    const mpi::Field u = mpi::field(operands.u.data());
    const mpi::Field v = mpi::field(operands.v.data());
    if (work == Work::Sum) return {Reduction::sum(u)};
    if (work == Work::Dot) return {Reduction::dot(u, v)};
    if (work == Work::MinWithPlace) return {Reduction::min(u, place_.data())};
    return {Reduction::dot(u, v), Reduction::dot(u, u), Reduction::max(u)};
  }

  /// Returns a function that says whether its results and its place are right for `work`.
  static auto checker(Work work, const std::vector<T>& u, const std::vector<T>& v) {
    const HostSum first(u.size(),
                        [&](std::size_t i) { return double{u[i]} * (work == Work::Sum ? 1 : v[i]); });
    const HostSum squares(work == Work::Three ? u.size() : 0,
                          [&](std::size_t i) { return double{u[i]} * u[i]; });
    return [=, &u](const auto& results, std::int64_t place) {
      if (work == Work::MinWithPlace) {
        const auto least = std::ranges::min_element(u);
        return results[0] == *least && place == least - u.begin();
      }
      return first.matches(results[0]) &&
             (work != Work::Three || (squares.matches(results[1]) && results[2] == std::ranges::max(u)));
    };
  }

  void verify(Work work, const std::vector<T>& u, const std::vector<T>& v) {
    const auto is_right = checker(work, u, v);
    enqueue_cub(work);
    stream_.wait();
    if (!is_right(download(cub_results_), download(cub_place_)[0]))
      throw std::runtime_error("a reduction by CUB differs from the host's");
    for (const int ghost : {0, 1}) {
      twinmem::fill(results_.data(), results_.size(), std::numeric_limits<double>::quiet_NaN());
      twinmem::fill(place_.data(), 1, {.index = {-1, -1, -1}});
      enqueue(work, ghost);
      stream_.wait();
      const auto [x, y, z] = download(place_)[0].index;
      if (!is_right(download(results_), (z * patch_.cells[1] + y) * patch_.cells[0] + x))
        throw std::runtime_error("a reduction by twinmem differs from the host's");
    }
  }

  twinmem::OwnedStream stream_;
  mpi::Patch patch_;
  CubReductions<T> cub_;
  twinmem::Array<T> cub_results_{3, on_device};
  twinmem::Array<std::int64_t> cub_place_{1, on_device};
  twinmem::Array<double> results_{3, on_device};
  twinmem::Array<mpi::FieldIndex> place_{1, on_device};
  std::vector<Operands> operands_;  ///< The index is the number of ghost layers.
  std::map<std::pair<Work, int>, mpi::BoundExchange> bound_;
  std::optional<mpi::BoundExchange> total_;
};

/// Holds graphs of dot products of 32³ doubles on each rank.
class SmallDots {
 public:
  static constexpr int launches = 10;

  SmallDots(int rank, int ranks) : fields_(32, Data::Smooth, {Work::Dot}, rank, ranks) {
    for (const int ghost : {0, 1})
      ours_[ghost] = capture([this, ghost] { fields_.enqueue(Work::Dot, ghost); });
    cub_ = capture([this] { fields_.enqueue_cub(Work::Dot); });
    const std::pair<double, double> expected = fields_.take_results();
    for (const int ghost : {0, 1}) {
      run(ghost);
      run_cub();
      if (fields_.take_results() != expected) throw std::runtime_error("a graph gave another dot product");
    }
  }

  void run(int ghost) { launch(ours_.at(ghost)); }
  void run_cub() { launch(cub_); }

 private:
  twinmem::Graph capture(const std::function<void()>& enqueue) {
    return {fields_.stream(), [enqueue] {
              for (int call = 0; call < calls_in_batch; ++call) enqueue();
            }};
  }

  void launch(twinmem::Graph& graph) {
    for (int i = 0; i < launches; ++i) graph.launch(fields_.stream());
    fields_.stream().wait();
  }

  Reductions<double> fields_;
  std::map<int, twinmem::Graph> ours_;
  twinmem::Graph cub_;
};

std::string_view name_of(Work work) {
  if (work == Work::Sum) return "Sum";
  if (work == Work::Dot) return "Dot product";
  return work == Work::Three ? "Two dot products and a maximum" : "Minimum with its place";
}

template <class T>
void add_large(Data data, std::string_view values, const std::vector<Work>& works,
               const std::string& target) {
  const OnDemand<Reductions<T>> fixture(384, data, works, 0, 1);
  const auto batch = [&](auto enqueue) {
    return fixture.timed([enqueue](Reductions<T>& fields) {
      for (int call = 0; call < calls_in_batch; ++call) enqueue(fields);
      fields.stream().wait();
    });
  };
  for (const Work work : works) {
    for (const int ghost : {0, 1}) {
      add({fmt::format("{} of 384³ {}, {}", name_of(work), values, ghost_layers(ghost)),
           1,
           {{"twinmem", batch([=](Reductions<T>& fields) { fields.enqueue(work, ghost); })},
            {work == Work::Three ? "three calls of CUB" : "CUB",
             batch([=](Reductions<T>& fields) { fields.enqueue_cub(work); }),
             work == Work::Sum || work == Work::Dot ? target : ""}},
           calls_in_batch,
           9});
    }
  }
}

}  // namespace

void add_reduction_contests(int rank, int ranks) {
  if (ranks == 1) {
    add_large<double>(Data::Smooth, "smooth doubles", {Work::Sum, Work::Dot, Work::MinWithPlace, Work::Three},
                      "0.8");
    add_large<double>(Data::SixtyDecades, "doubles over 60 decades", {Work::Sum, Work::Dot}, "0.5");
    add_large<float>(Data::Smooth, "smooth floats", {Work::Sum, Work::Dot}, "");
  }
  const OnDemand<SmallDots> fixture(rank, ranks);
  for (const int ghost : {0, 1}) {
    add({fmt::format("Dot product of 32³ from a graph, {}, {}", ghost_layers(ghost), rank_count(ranks)),
         1,
         {{"twinmem", fixture.timed([=](SmallDots& dots) { dots.run(ghost); })},
          {ranks == 1 ? "CUB" : "CUB and `bind_allreduce`",
           fixture.timed([](SmallDots& dots) { dots.run_cub(); }), "1"}},
         calls_in_batch * SmallDots::launches,
         9});
  }
}

}  // namespace bench

// Compares reductions over random layouts with exact arithmetic on one undivided array.
#include <bit>
#include <cmath>
#include <limits>

#include "mpi/exact_sum.hpp"
#include "mpi/stored_field.hpp"

namespace twinmem::test {
namespace {

using mpi::Reduction;

/// Gives each value of a field a number that depends only on its place in the domain.
template <class T>
class Numbers {
 public:
  /// There are few distinct numbers, or they span many decades, or they span nearly all.
  explicit Numbers(std::mt19937& random)
      : seed_(random()),
        binades_(std::array{0, 60, std::numeric_limits<T>::max_exponent - 30}.at(random() % 3)) {}

  T at(std::int32_t id) const {
    std::uint64_t bits = (seed_ << 32U) + static_cast<std::uint64_t>(id);
    for (int round = 0; round < 2; ++round) bits = (bits ^ (bits >> 29U)) * 0xbf58476d1ce4e5b9;
    bits ^= bits >> 32U;
    if (binades_ == 0) return static_cast<T>(bits % 5) - static_cast<T>(2);
    if constexpr (std::is_integral_v<T>) {
      return static_cast<T>(bits);
    } else {
      const int exponent = static_cast<int>(bits % static_cast<unsigned>(binades_)) - (binades_ / 2);
      return static_cast<T>(std::ldexp(static_cast<double>(static_cast<std::int64_t>(bits)), exponent - 63));
    }
  }

 private:
  std::uint64_t seed_;
  int binades_;
};

/// Holds a field's values as one array, in the order in which ties are broken.
template <class T>
struct UndividedField {
  UndividedField(const CutDomain& cut, const FieldKind& kind, const Numbers<T>& numbers) {
    Point count = {};
    for (std::size_t axis = 0; axis < 3; ++axis)
      count[axis] = kind.missing[axis] ? 1 : cut.domain.cells[axis] + kind.stagger[axis];
    for_each_index({}, count, [&](const Point& point) {
      if (owned_index(point, kind, cut.domain, cut.all) != point) return;
      for (int component = 0; component < kind.component_count(); ++component) {
        values.push_back(numbers.at(id_of(point, component, cut.domain)));
        places.push_back({{point[0], point[1], point[2]}, component});
      }
    });
  }

  /// Checks a minimum, or a maximum, and its place.
  template <class Compare>
  void expect_extreme(double result, const mpi::FieldIndex& place, Compare compare) const {
    const auto best = std::ranges::min_element(values, compare);
    const double of_nothing = compare(0, 1) ? HUGE_VAL : -HUGE_VAL;
    EXPECT_EQ(result, values.empty() ? of_nothing : static_cast<double>(*best));
    EXPECT_TRUE(place == (values.empty() ? mpi::FieldIndex{{-1, -1, -1}, -1}
                                         : places[static_cast<std::size_t>(best - values.begin())]));
  }

  std::vector<T> values;
  std::vector<mpi::FieldIndex> places;
};

/// Runs the reductions plainly or bound. The results and the places land in random kinds of memory.
std::vector<double> run_at_random(mpi::Plan& plan, const std::vector<Reduction>& reductions,
                                  std::mt19937& random) {
  const OwnedStream owned;
  std::mt19937 own = own_generator(random);
  const Stream stream = own() % 3 == 0 ? Stream{} : Stream(owned);
  if (random() % 2 == 0) return plan.reduce(reductions, stream);
  Array<double> results(reductions.size(), options_for(draw_memory(own)));
  mpi::BoundExchange bound = plan.bind_reduce(reductions, results.data());
  for (auto rounds = random() % 3; rounds > 0; --rounds) bound.enqueue(stream);
  bound.start(stream);
  bound.finish(owned);
  owned.wait();
  return values_of(results);
}

template <class T>
void reduce_at_random(mpi::Plan& plan, const CutDomain& cut, std::mt19937& random) {
  const FieldKind kind = FieldKind::draw(cut.domain.axes, true, random);
  const std::array numbers = {Numbers<T>(random), Numbers<T>(random)};
  std::mt19937 own = own_generator(random);
  const Memory memory = draw_memory(own);
  const T filler =
      std::is_integral_v<T> ? std::numeric_limits<T>::max() : std::numeric_limits<T>::quiet_NaN();
  std::vector<StoredField<T>> stored;
  for (const Numbers<T>& of_field : numbers) {
    stored.emplace_back(cut.mine, cut.domain.axes, cut.domain.ghost, kind, memory, filler, own);
    stored.back().for_each([&](const auto& at) {
      if (!at.is_ghost) at.value = of_field.at(id_of(at.point, at.component, cut.domain));
    });
    stored.back().store();
  }
  Array<mpi::FieldIndex> places(2, options_for(draw_memory(own)));
  const mpi::Field u = stored[0].field();
  const mpi::Field v = stored[1].field();
  if (lies_above_gap({{}, cut.domain.cells}, kind, cut, false)) {
    EXPECT_TRUE(throws<Error>([&] { plan.reduce({Reduction::sum(u)}); }, {"do not reach"}));
    return;
  }
  const std::vector<double> results =
      run_at_random(plan,
                    {Reduction::sum(u), Reduction::dot(u, v), Reduction::min(u, places.data()),
                     Reduction::max(v, places.data() + 1), Reduction::max(v)},
                    random);
  EXPECT_TRUE(stored[0].matches() && stored[1].matches());

  UndividedField<T> first(cut, kind, numbers[0]);
  UndividedField<T> second(cut, kind, numbers[1]);
  first.expect_extreme(results[2], values_of(places)[0], std::less());
  second.expect_extreme(results[3], values_of(places)[1], std::greater());
  EXPECT_EQ(results[4], results[3]);
  ExactSum sum;
  ExactSum dot;
  for (std::size_t i = 0; i < first.values.size(); ++i) {
    const T value = first.values[i];
    if constexpr (std::is_integral_v<T>) sum.add(static_cast<double>(value % 4096));
    if constexpr (std::is_integral_v<T>) sum.add(static_cast<double>(value - (value % 4096)));
    if constexpr (!std::is_integral_v<T>) sum.add(static_cast<double>(value));
    dot.add(static_cast<double>(value) * static_cast<double>(second.values[i]));
  }
  EXPECT_TRUE(sum.allows(results[0]));
  EXPECT_TRUE(dot.allows(results[1]));

  // One rank gets the same bits from a list on the host.
  mpi::IndexPlan alone(MPI_COMM_SELF, mpi::SendsOnly{first.values.size(), {}},
                       {.transport = Transport::Staged});
  const mpi::Field all = mpi::field(first.values.data());
  const std::vector<double> undivided =
      alone.reduce({Reduction::sum(all), Reduction::dot(all, mpi::field(second.values.data()))});
  for (std::size_t i = 0; i < 2; ++i)
    EXPECT_EQ(std::bit_cast<std::uint64_t>(results[i]), std::bit_cast<std::uint64_t>(undivided[i]));
}

void reduce_any_type(mpi::Plan& plan, const CutDomain& cut, std::mt19937& random) {
  constexpr std::array types = {reduce_at_random<double>, reduce_at_random<double>, reduce_at_random<float>,
                                reduce_at_random<std::int32_t>, reduce_at_random<std::uint64_t>};
  types.at(random() % types.size())(plan, cut, random);
}

TEST(RandomReductions, OfGridsMatchOneUndividedArray) {
  for_each_case([](std::mt19937& random, Transport transport) {
    const Decomposition mesh(random);
    const Cartesian comm(mesh.sizes, mesh.periodic);
    mpi::HaloPlan plan = make_plan(comm, mesh, transport, random() % 3 == 0);
    reduce_any_type(plan, cut_of(mesh, comm.coordinates()), random);
  });
}

TEST(RandomReductions, OfPatchesMatchOneUndividedArrayAlsoAfterARebuild) {
  for_each_case([](std::mt19937& random, Transport transport) {
    const mpi::Domain domain = random_domain(random);
    CutDomain cut = random_cut(domain, random);
    mpi::PatchPlan plan(MPI_COMM_WORLD, domain, cut.mine, {.transport = transport});
    reduce_any_type(plan, cut, random);
    if (random() % 2 == 0) return;
    cut = random_cut(domain, random);
    plan.rebuild(cut.mine);
    reduce_any_type(plan, cut, random);
  });
}

}  // namespace
}  // namespace twinmem::test

// Random programs, each run once directly and once from a Graph. Every byte that the host can see must agree.
#include <algorithm>
#include <cstdlib>
#include <cstring>
#include <random>

#include "mpi/world.hpp"

namespace twinmem::test {
namespace {

/// The blocks, streams and events of one run. Every rank makes the same choices, with values of its own.
class RandomProgram {
 public:
  explicit RandomProgram(unsigned seed)
      : random_(seed), plan_(ring(), {.cells = {1, 1, 1}, .ghost = {1, 0, 0}}) {
    const std::array<AllocOptions, arrays> kinds = {{{},
                                                     {.mirror = Mirror::Evictable},
                                                     {.kind = AllocKind::Mapped},
                                                     {},
                                                     {},
                                                     {.kind = AllocKind::Device}}};
    for (std::size_t i = 0; i < arrays; ++i) {
      Array<std::uint8_t>& array = arrays_.at(i) = Array<std::uint8_t>(length, kinds.at(i));
      const Bytes values = pattern(length, seed + static_cast<unsigned>(i) + own(0));
      copy(array.data(), values.data(), length);
      if (i != device_only) array.to_device();
      device_.at(i) = i < tracked ? on_device(array, Access::Read).data() : array.device_data();
      exchanges_.push_back(
          plan_.bind({mpi::field(device_.at(i)).components(width, mpi::ComponentAxis::First)}));
    }
    holder_[0] = targets_[0].data();
    attach(holder_.data());
    if (pick(2) == 0) on_host(holder_, Access::Read);
    holder_.to_device();
    fill(seen_members_.data(), seen_members_.size(), static_cast<std::uint8_t*>(nullptr));
    fill(inbox_.data(), length, std::uint8_t{0});
    for (std::size_t count = 1 + pick(25); count > 0; --count) calls_.push_back(random_call());
  }
  RandomProgram(const RandomProgram&) = delete;
  RandomProgram& operator=(const RandomProgram&) = delete;
  ~RandomProgram() { detach(holder_.data()); }

  /// Returns all that the host has read.
  std::vector<Bytes> run(bool from_a_graph) {
    const auto make = [&] { return Graph(streams_[0], [&] { step(); }); };
    Graph graph = from_a_graph ? make() : Graph();
    for (int round = 0; round < 5; ++round) {
      for (std::size_t count = pick(5); count > 0; --count) act_outside();
      const bool on_another_stream = pick(2) == 0;
      if (!from_a_graph) {
        step();
      } else if (!launch_graph(graph, on_another_stream)) {
        graph = make();
        EXPECT_TRUE(launch_graph(graph, on_another_stream));
      }
      if (pick(3) == 0) read_everything();
    }
    read_everything();
    return seen_;
  }

 private:
  // The first three arrays are tracked, so calls that use only those may go on any stream.
  static constexpr std::size_t tracked = 3, tracked_later = 3, device_only = 5, arrays = 6;
  static constexpr std::size_t width = 16, length = 3 * width;
  using Call = std::function<void()>;

  struct Part {
    std::size_t array;
    std::uint8_t* data;
  };

  std::size_t pick(std::size_t choices) { return random_() % choices; }
  static std::uint8_t own(std::size_t value) {
    return static_cast<std::uint8_t>(value + (37 * static_cast<std::size_t>(world_rank())));
  }
  Part part(std::size_t array, std::size_t count) {
    std::uint8_t* const first = pick(2) == 0 ? arrays_.at(array).data() : device_.at(array);
    return {array, first + pick(length - count + 1)};
  }
  /// Calls that tracking does not order all go on the current stream.
  std::function<Stream()> stream_for(std::size_t highest_array) {
    if (highest_array >= tracked) return [this] { return Stream(streams_.at(current_)); };
    return [this, index = pick(2)] { return Stream(streams_.at(index)); };
  }
  static void order(Stream earlier, Stream later) {
    Event event;
    event.record(earlier);
    event.order(later);
  }
  void change_stream() {
    order(streams_.at(current_), streams_.at(1 - current_));
    current_ = 1 - current_;
  }

  void step() {
    order(streams_[0], streams_[1]);
    current_ = 0;
    for (const Call& call : calls_) call();
    order(streams_[1], streams_[0]);
    step_over_.record(streams_[0]);
  }

  /// Returns false if the graph must be made again, since a block has become tracked.
  bool launch_graph(Graph& graph, bool on_another_stream) {
    const Stream stream = on_another_stream ? launches_ : streams_[0];
    order(streams_[0], stream);
    try {
      graph.launch(stream);
    } catch (const Error& error) {
      EXPECT_TRUE(mentions(error.what(), {"first tracked access"}));
      return false;
    }
    order(stream, streams_[0]);
    return true;
  }

  Call random_call() {
    const std::size_t count = 1 + pick(length);
    const std::size_t array = pick(arrays);
    const std::uint8_t value = own(pick(256));
    const Part to = part(array, count);
    const Part from = part((array + 1 + pick(arrays - 1)) % arrays, count);
    switch (pick(12)) {
      case 0:
        return [=, on = stream_for(array)] { fill(to.data, count, value, on()); };
      case 1:
      case 2:
        return [=, on = stream_for(std::max(array, from.array))] { copy(to.data, from.data, count, on()); };
      case 3:
      case 4:
        return random_sync(pick(device_only), count);
      case 5:
        return random_exchange(array);
      case 6:
        return [this] { change_stream(); };
      case 7:
      case 8:
        return random_temporaries(to, from, count);
      case 9:
        return [=, this] {
          inbox_filled_.order(streams_.at(current_));
          copy(to.data, inbox_.data(), count, streams_.at(current_));
        };
      default:
        return random_use_of_member();
    }
  }

  Call random_sync(std::size_t array, std::size_t count) {
    std::uint8_t* const first = arrays_.at(array).data();
    const auto on = stream_for(array);
    const bool up = pick(2) == 0;
    if (pick(4) == 0) {
      const Box box = {{width, 3, 1}, {pick(8), 0, 0}, {1 + pick(8), 1 + pick(3), 1}};
      return [=] { up ? to_device(first, box, on()) : to_host(first, box, on()); };
    }
    std::uint8_t* const data = first + pick(length - count + 1);
    return [=] { up ? to_device(data, count, on()) : to_host(data, count, on()); };
  }

  Call random_exchange(std::size_t array) {
    const auto on = stream_for(array);
    const bool in_halves = pick(2) == 0;
    if (discrete() && binding_blocks(plan_)) return [] {};  // it could not be captured
    return [=, this] {
      if (!in_halves) return exchanges_[array].enqueue(on());
      exchanges_[array].start(on());
      change_stream();
      exchanges_[array].finish(streams_.at(current_));
    };
  }

  /// Values pass through two temporaries and a kernel, and may change streams on the way.
  Call random_temporaries(const Part& to, const Part& from, std::size_t count) {
    const std::array<std::size_t, 4> sizes = {length, 40 * kib, 700 * kib, 3 * mib};
    const std::size_t bytes = sizes.at(pick(4)) + pick(100);
    const std::size_t offset = pick(2) * (bytes - count);
    const bool names_stream = pick(3) != 0;
    const bool changes_stream = pick(3) == 0;
    return [=, this] {
      const auto stream = [&] { return Stream(streams_.at(current_)); };
      Array<std::uint8_t> first(bytes,
                                {.kind = AllocKind::Device, .stream = names_stream ? stream() : Stream()});
      copy(first.data() + offset, from.data, count, stream());
      if (changes_stream) change_stream();
      const Temporary<std::uint8_t> second(bytes, stream());
      launch({second.data() + offset, first.data() + offset, count, 3, own(count)}, stream());
      first.reset(names_stream ? stream() : Stream());
      copy(to.data, second.data() + offset, count, stream());
    };
  }

  Call random_use_of_member() {
    return [this, choice = pick(5), slot = pick(seen_members_.size())] {
      const Stream stream = streams_.at(current_);
      // With one memory, a fill would overwrite the host's pointer too.
      if (choice == 0 && discrete())
        return fill(holder_.device_data(), 1, static_cast<std::uint8_t*>(nullptr), stream);
      if (choice == 1) return holder_.to_host(stream);
      if (choice == 2) holder_.to_device(stream);
      copy(seen_members_.data() + slot, holder_.device_data(), 1, stream);
    };
  }

  void act_outside() {
    const std::size_t array = pick(8) == 0 ? tracked_later : pick(tracked);
    const std::size_t count = 1 + pick(length);
    std::uint8_t* const data = arrays_.at(array).data() + pick(length - count + 1);
    const std::uint8_t value = own(pick(256));
    switch (pick(5)) {
      case 0:
        std::ranges::fill(on_host(data, count, Access::Write), value);
        break;
      case 1:
        seen_.push_back(host_bytes(on_host(data, count, Access::Read).data(), count));
        break;
      case 2: {
        const auto access = on_device(data, count, Access::ReadWrite, outside_);
        launch({access.data(), access.data(), count, 5, value}, outside_);
        break;
      }
      case 3:
        step_over_.order(outside_);
        device_set(inbox_.data(), length, value, outside_);
        inbox_filled_.record(outside_);
        break;
      default:
        step_over_.wait();
        holder_[0] = targets_.at(pick(2)).data();
    }
  }

  /// Which target a member points at, since the addresses differ between runs.
  std::uint8_t number_of(const std::uint8_t* pointer) const {
    const auto found =
        std::ranges::find_if(targets_, [&](const auto& target) { return target.device_data() == pointer; });
    return pointer == nullptr ? 9 : static_cast<std::uint8_t>(found - targets_.begin());
  }

  void read_everything() {
    for (std::size_t i = 0; i < arrays; ++i) {
      seen_.push_back(peek(device_.at(i), length));
      if (i == device_only) continue;
      const std::uint8_t* const host = arrays_.at(i).data();
      seen_.push_back(host_bytes(host, length));
      Bytes& current = seen_.emplace_back();
      for (std::size_t byte = 0; byte < length; ++byte) {
        current.push_back(static_cast<std::uint8_t>((is_current(host + byte, 1, Side::Host) ? 1 : 0) +
                                                    (is_current(host + byte, 1, Side::Device) ? 2 : 0)));
      }
    }
    Bytes& members = seen_.emplace_back();
    for (const std::uint8_t* const pointer : values_of(seen_members_)) members.push_back(number_of(pointer));
  }

  std::mt19937 random_;
  std::array<OwnedStream, 2> streams_;
  OwnedStream launches_, outside_;
  std::size_t current_ = 0;
  Event inbox_filled_, step_over_;
  std::array<Array<std::uint8_t>, arrays> arrays_;
  std::array<std::uint8_t*, arrays> device_ = {};
  Array<std::uint8_t> inbox_{length, {.kind = AllocKind::Device}};
  std::array<Array<std::uint8_t>, 2> targets_ = {Array<std::uint8_t>(8), Array<std::uint8_t>(8)};
  Array<std::uint8_t*> holder_{1};
  Array<std::uint8_t*> seen_members_{4, {.kind = AllocKind::Device}};
  mpi::HaloPlan plan_;
  std::vector<mpi::BoundExchange> exchanges_;
  std::vector<Call> calls_;
  std::vector<Bytes> seen_;
};

TEST(RandomGraphs, GiveTheBytesThatTheirCallsGiveDirectly) {
  if (std::getenv("TWINMEM_CHECK") != nullptr) GTEST_SKIP() << "the programs read and overwrite stale bytes";
  const char* const wanted = std::getenv("TEST_PROGRAMS");
  // Most of what it tests needs no peer, so one rank runs more programs.
  const unsigned programs =
      (wanted != nullptr ? static_cast<unsigned>(std::stoul(wanted)) : 10) * (world_size() == 1 ? 10 : 1);
  for (unsigned seed = 0; seed < programs; ++seed) {
    const std::vector<Bytes> direct = RandomProgram(seed).run(false);
    const std::vector<Bytes> replayed = RandomProgram(seed).run(true);
    const auto [expected, found] = std::ranges::mismatch(direct, replayed);
    if (expected == direct.end()) continue;
    EXPECT_EQ(*found, *expected) << "seed " << seed << ", read " << expected - direct.begin();
  }
}

}  // namespace
}  // namespace twinmem::test

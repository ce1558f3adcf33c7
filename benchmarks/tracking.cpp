// The cost of a tracked access, against how many ranges its block has had or has open.
#include <fmt/core.h>

#include "harness.hpp"

namespace bench {
namespace {

using benchmark::State;
using twinmem::Access;

constexpr std::size_t accesses = 100000;  // in each contender's iteration, over as many blocks as that takes

/// Writes each of `count` separate ranges on one stream, and reads it on another.
void used_before(std::size_t count, twinmem::Stream writer, twinmem::Stream reader) {
  twinmem::Array<double> array(4 * count);
  for (std::size_t i = 0; i < count; ++i) {
    static_cast<void>(twinmem::on_device(&array[4 * i], 1, Access::Write, writer));
    static_cast<void>(twinmem::on_device(&array[4 * i], 1, Access::Read, reader));
  }
}

/// Opens an access to each of `count` separate ranges before it closes any.
void open_together(std::size_t count, twinmem::Stream writer, twinmem::Stream other) {
  twinmem::Array<double> array(4 * count);
  std::vector<twinmem::DeviceAccess<double>> open;
  open.reserve(count);
  for (std::size_t i = 0; i < count; ++i)
    open.push_back(twinmem::on_device(&array[4 * i], 1, Access::Write, i % 2 == 0 ? writer : other));
}

auto at_size(std::size_t count, void (*work)(std::size_t, twinmem::Stream, twinmem::Stream)) {
  return [=](State& state) {
    const twinmem::OwnedStream first;
    const twinmem::OwnedStream second;
    repeat(state, [&] {
      for (std::size_t done = 0; done < accesses; done += count) work(count, first, second);
    });
  };
}

}  // namespace

void add_tracking_contests() {
  for (const auto& [name, work] :
       {std::pair("ranges used before", &used_before), {"accesses open", &open_together}}) {
    add({fmt::format("Tracked access, 100,000 {}", name),
         1,
         {{"twinmem", at_size(100000, work)},
          {"10,000", at_size(10000, work), "0.5"},
          {"1,000", at_size(1000, work), "0.5"}},
         accesses,
         5});
  }
}

}  // namespace bench

// OpenACC on present blocks, against the same directives on memory that its runtime has mapped.
#include <vector>

#include <twinmem/directives.hpp>

#include "harness.hpp"

namespace bench {
namespace {

using benchmark::State;

constexpr std::size_t count = 512 * mib / sizeof(double);

void relax(double* u) {
#pragma acc parallel loop present(u[0 : count])
  for (std::size_t i = 0; i < count; ++i) u[i] = (u[i] + 1) / 2;
}

void update_device([[maybe_unused]] double* u) {
#pragma acc update device(u[0 : count])
}

void update_host([[maybe_unused]] double* u) {
#pragma acc update self(u[0 : count])
}

void on_present_block(State& state, void (*work)(double*)) {
  twinmem::Array<double> u(count, {.present = twinmem::openacc()});
  std::ranges::fill(u, 0.0);
  u.to_device();
  repeat(state, [&] { work(u.data()); });
}

void on_plain_array(State& state, void (*work)(double*)) {
  std::vector<double> values(count);
  double* const u = values.data();
#pragma acc enter data copyin(u[0 : count])
  repeat(state, [&] { work(u); });
#pragma acc exit data delete (u[0 : count])
}

void add_contest(const char* name, void (*work)(double*), const char* baseline, const char* target) {
  add({name,
       5,
       {{"twinmem", [=](State& state) { on_present_block(state, work); }},
        {baseline, [=](State& state) { on_plain_array(state, work); }, target}},
       1,
       5});
}

void add_contests() {
  add_contest("An OpenACC loop over 512 MiB", relax, "`acc enter data`", "1");
  add_contest("`acc update device` of 512 MiB", update_device, "a plain array", "3.5");
  add_contest("`acc update self` of 512 MiB", update_host, "a plain array", "3.5");
}

}  // namespace
}  // namespace bench

// NOLINTNEXTLINE(bugprone-exception-escape): bench::run catches what add_contests throws
int main(int argc, char** argv) { return bench::run(argc, argv, bench::add_contests); }

#include <fmt/core.h>
#include <getopt.h>

#include <algorithm>
#include <array>
#include <cctype>
#include <cstring>
#include <span>

#include "process.hpp"
#include "ranks.hpp"

namespace twinmem::info {
namespace {

constexpr const char* usage = R"(Usage: [mpirun ...] twinmem-info [--measure] [--json] [--no-mpi]

Tells what twinmem finds here. Start it as you would your program.

  --measure  also time host-device copies and a halo on each transport, and check every ghost
  --json     print JSON, which is what a bug report should attach
  --no-mpi   look at this process alone, where MPI cannot start

The status is 0 if all that it tried works, 1 if not, and 2 for a bad flag.
)";

Findings inspect_this_process(bool measures) {
  Findings findings;
  Process& process = findings.ranks.emplace_back(start_process());
  describe(process);
  if (measures) measure_copy_speeds(process);
  return findings;
}

bool all_works(const Findings& findings) {
  const auto works = [](const auto& tried) { return tried.error.empty(); };
  return std::ranges::all_of(findings.ranks, works) && std::ranges::all_of(findings.peers, works) &&
         std::ranges::all_of(findings.exchanges, works) && std::ranges::all_of(findings.mpi_calls, works);
}

int run(std::span<char*> arguments) {
  int measures = 0, as_json = 0, alone = 0;
  const std::array<option, 5> options = {{{"measure", no_argument, &measures, 1},
                                          {"json", no_argument, &as_json, 1},
                                          {"no-mpi", no_argument, &alone, 1},
                                          {"help", no_argument, nullptr, 'h'},
                                          {}}};
  for (char* const argument : arguments.subspan(1)) {
    for (char& c : std::span(argument, std::strlen(argument)))
      c = static_cast<char>(std::tolower(static_cast<unsigned char>(c)));
  }
  const int count = static_cast<int>(arguments.size());
  int found = 0;
  while (found == 0) found = getopt_long(count, arguments.data(), "h", options.data(), nullptr);
  if (found != -1 || optind != count) {
    fmt::print(found == 'h' ? stdout : stderr, "{}", usage);
    return found == 'h' ? 0 : 2;
  }

#ifdef TWINMEM_HAS_MPI
  std::optional<Findings> findings =
      alone != 0 ? inspect_this_process(measures != 0) : inspect_all_ranks(measures != 0);
#else
  std::optional<Findings> findings = inspect_this_process(measures != 0);
#endif
  if (!findings) return 0;
  findings->build = describe_build();
  findings->suggestions = suggestions_for(*findings);
  fmt::print("{}", as_json != 0 ? json_text(*findings) + '\n' : to_text(*findings));
  return all_works(*findings) ? 0 : 1;
}

}  // namespace
}  // namespace twinmem::info

int main(int argc, char** argv) try {
  return twinmem::info::run({argv, static_cast<std::size_t>(argc)});
} catch (const std::exception& error) {
  static_cast<void>(std::fprintf(stderr, "twinmem-info: %s\n", error.what()));
  return 1;
}

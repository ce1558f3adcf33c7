#include "base/settings.hpp"

#include <sched.h>

#include <algorithm>
#include <random>

#include "base/sizes.hpp"
#include "support/support.hpp"

namespace twinmem::detail {
namespace {

Config parsed(std::initializer_list<std::string_view> variables, const Config& config = {}) {
  return with_environment(config, variables);
}

TEST(Settings, AreTakenAsPeopleTypeThemAndWinOverTheConfig) {
  const Config config =
      parsed({"TWINMEM_BACKEND= CUDA\r", "TWINMEM_KIND='Mapped'", "TWINMEM_COPY_THREADS=+4 ",
              "TWINMEM_TRANSPORT=IPC", "TWINMEM_GPU_AWARE_MPI= On",
              "TWINMEM_SIM_SEED=", "TWINMEM_DEVICE_BUDGET=None", "PATH=/bin"},
             {.backend = BackendKind::Sim, .device_budget = mib, .sim_seed = 9});
  EXPECT_EQ(config, (Config{.backend = BackendKind::Cuda,
                            .kind = AllocKind::Mapped,
                            .copy_threads = 4,
                            .transport = Transport::Ipc,
                            .gpu_aware_mpi = true,
                            .sim_seed = 9}));
}

TEST(Settings, AsTextTheyCanBeTypedAgain) {
  const Config config = {.backend = BackendKind::Sim,
                         .kind = AllocKind::Mapped,
                         .device_budget = 1536 * mib,
                         .pinned_budget = Budget::share(0.125),
                         .copy_threads = 3,
                         .transport = Transport::Nccl,
                         .gpu_aware_mpi = false,
                         .sim_seed = 7,
                         .sim_devices = 2,
                         .sim_capacity = mib,
                         .pool = false,
                         .check = true,
                         .trace = "My trace.json"};
  Config typed;
  for (const auto& [name, value] : as_text(config))
    typed = parsed({std::string(name).append("=").append(value)}, typed);
  EXPECT_EQ(typed, config);
  EXPECT_EQ(as_text(config).at("TWINMEM_PINNED_BUDGET"), "12.5%");
}

TEST(Settings, SizesTakeAnyUsualSpelling) {
  for (const std::string_view text : {"1536M", "1536 mb", "1.5G", " 1.5 GiB ", "1.5gi", "1610612736",
                                      "1572864 KB", "1610612736 bytes", "50%", "50.0 %"}) {
    const std::string variable = "TWINMEM_PINNED_BUDGET=" + std::string(text);
    EXPECT_EQ(parsed({variable}).pinned_budget.bytes_of(3072 * mib), 1536 * mib) << text;
  }
}

TEST(Settings, ABadValueNamesTheVariableAndWhatIsAllowed) {
  for (const std::string_view text :
       {"lots", "-1G", "8 GG", "0.8", "101%", "nan", "inf", "1e30", "1,5G", "G", "{}"}) {
    const std::string variable = "TWINMEM_DEVICE_BUDGET=" + std::string(text);
    EXPECT_TRUE(test::throws<Error>([&] { parsed({variable}); }, {"TWINMEM_DEVICE_BUDGET", text, "1.5 GiB"}))
        << text;
  }
  EXPECT_TRUE(
      test::throws<Error>([] { parsed({"TWINMEM_BACKEND=hip"}); }, {"'hip'", "auto, cuda, cpu, sim"}));
  EXPECT_TRUE(test::throws<Error>([] { parsed({"TWINMEM_COPY_THREADS=2.5"}); }, {"from 1 to"}));
  EXPECT_TRUE(test::throws<Error>([] { parsed({}, {.kind = AllocKind::Device}); }, {"Config::kind"}));
  EXPECT_TRUE(test::throws<Error>([] { Budget::share(80); }, {"from 0 to 1"}));
}

TEST(Settings, AnyTextGivesAUsableConfigOrAnErrorThatNamesItsVariable) {
  const std::vector<std::string> names = {"BACKEND",      "KIND",        "DEVICE_BUDGET", "PINNED_BUDGET",
                                          "COPY_THREADS", "TRANSPORT",   "GPU_AWARE_MPI", "POOL",
                                          "PREFETCH",     "CHECK",       "REPORT",        "TRACE",
                                          "SIM_SEED",     "SIM_DEVICES", "SIM_CAPACITY"};
  const std::vector<std::string> words = {"0",     "1",     "64",    "18446744073709551616",
                                          "1e308", "e-400", ".",     "-",
                                          "+",     " ",     "\t",    "'",
                                          "%",     "k",     "g",     "p",
                                          "i",     "b",     "bytes", "nan",
                                          "inf",   "0x",    "on",    "sim",
                                          "none",  "{}",    "="};
  std::mt19937 random(1);
  std::size_t accepted = 0;
  const int rounds = std::getenv("TEST_SOAK") != nullptr ? 3000000 : 30000;
  for (int round = 0; round < rounds; ++round) {
    const std::string name = "TWINMEM_" + names[random() % names.size()];
    std::string value;
    for (auto parts = random() % 5; parts-- > 0;) {
      value += random() % 10 == 0 ? std::string(1, static_cast<char>(1 + (random() % 255)))
                                  : words[random() % words.size()];
    }
    try {
      const Config config = parsed({(name + '=').append(value)});
      ASSERT_LE(config.pinned_budget.bytes_of(mib), max_bytes) << value;
      ASSERT_TRUE(config.sim_devices >= 1 && config.copy_threads.value_or(1) >= 1) << value;
      std::ranges::transform(value, value.begin(),
                             [](unsigned char c) { return static_cast<char>(std::toupper(c)); });
      ASSERT_TRUE(name == "TWINMEM_TRACE" || parsed({(name + "= ").append(value).append("\r\n")}) == config)
          << value;
      ++accepted;
    } catch (const Error& error) {
      ASSERT_TRUE(test::mentions(error.what(), {name, value, "it takes"}));
    }
  }
  EXPECT_GT(accepted, static_cast<std::size_t>(rounds) / 10);
}

TEST(Settings, AnUnknownNameGetsAWarning) {
  const test::Warnings warnings;
  EXPECT_EQ(parsed({"TWINMEM_BACKEDN=sim"}), Config{});
  ASSERT_EQ(warnings.lines().size(), 1U);
  EXPECT_TRUE(test::mentions(warnings.lines()[0], {"TWINMEM_BACKEDN", "TWINMEM_BACKEND"}));
}

TEST(Settings, WhatModuleSystemsSetGetsNoWarning) {
  const test::Warnings warnings;
  EXPECT_EQ(parsed({"TWINMEM_ROOT=/opt/twinmem", "TWINMEM_DIR=/opt/twinmem", "TWINMEM_VERSION=1"}), Config{});
  EXPECT_TRUE(warnings.lines().empty());
}

TEST(Launchers, FluxTellsTheRankEvenInsideASlurmJob) {
  test::in_fresh_process([] {
    clearenv();
    setenv("SLURM_PROCID", "0", 1);
    setenv("SLURM_STEP_NUM_TASKS", "1", 1);
    setenv("FLUX_TASK_RANK", "2", 1);
    setenv("FLUX_JOB_SIZE", "3", 1);
    EXPECT_EQ(rank_from_environment().rank, 2);
    EXPECT_EQ(rank_from_environment().ranks, 3);
  });
}

TEST(Settings, ARankBoundToOneCoreGetsNoExtraThreads) {
  test::in_fresh_process([] {
    cpu_set_t one = {};
    CPU_SET(static_cast<std::size_t>(sched_getcpu()), &one);
    ASSERT_EQ(sched_setaffinity(0, sizeof one, &one), 0);
    EXPECT_EQ(copy_threads({}), 1);
  });
}

}  // namespace
}  // namespace twinmem::detail

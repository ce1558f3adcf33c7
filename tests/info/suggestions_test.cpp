#include <gtest/gtest.h>

#include <algorithm>

#include "findings.hpp"

namespace twinmem::info {
namespace {

/// Two ranks on a node, with nothing to improve.
Findings well_set_up() {
  Findings findings;
  findings.mpi = {"an MPI", "MPI_THREAD_MULTIPLE", false, ""};
  for (const char* const device : {"first", "second"}) {
    Process& process = findings.ranks.emplace_back();
    process.backend = "cuda";
    process.device.identity = device;
    process.copy_threads = 8;
    process.host_bytes = 1000;
    process.pinned_budget_bytes = 250;
    process.settings = {{"TWINMEM_BACKEND", "auto"},
                        {"TWINMEM_CHECK", "off"},
                        {"TWINMEM_POOL", "on"},
                        {"TWINMEM_TRANSPORT", "auto"}};
  }
  findings.exchanges = {{"auto", "ipc", "", 1, 1, true, ""},
                        {"staged", "staged", "", 2, 2, true, ""},
                        {"direct", "", "no GPU support", 0, 0, false, ""}};
  return findings;
}

template <class Change>
std::string advice_after(const Change& change) {
  Findings findings = well_set_up();
  change(findings);
  std::string all;
  for (const std::string& line : suggestions_for(findings)) all += line;
  return all;
}

TEST(Suggestions, NoneForAGoodSetUp) { EXPECT_TRUE(suggestions_for(well_set_up()).empty()); }

TEST(Suggestions, NameWhatToChangeOnANode) {
  EXPECT_TRUE(advice_after([](Findings& f) {
                f.ranks[1].device.identity = "first";
              }).starts_with("Ranks share a GPU"));
  EXPECT_TRUE(advice_after([](Findings& f) {
                f.ranks[1].pinned_budget_bytes = 750;
              }).ends_with("TWINMEM_PINNED_BUDGET=25%."));
  EXPECT_TRUE(advice_after([](Findings& f) { f.ranks[1].copy_threads = 1; }).starts_with("Pageable copies"));
  EXPECT_TRUE(advice_after([](Findings& f) {
                f.mpi.thread_level = "MPI_THREAD_FUNNELED";
              }).ends_with("MPI_THREAD_MULTIPLE."));
  EXPECT_TRUE(advice_after([](Findings& f) {
                f.ranks[1].settings["TWINMEM_TRANSPORT"] = "ipc";
              }).starts_with("TWINMEM_TRANSPORT is 'auto' on rank 0, but 'ipc' on rank 1"));
}

TEST(Suggestions, PreferATransportThatWorksAndThenOneThatIsClearlyFaster) {
  EXPECT_TRUE(advice_after([](Findings& f) {
                f.exchanges[0].ghosts_right = false;
              }).ends_with("Set TWINMEM_TRANSPORT=staged."));
  EXPECT_TRUE(advice_after([](Findings& f) {
                f.exchanges[0].plain_seconds = 7;
              }).starts_with("This halo was 2 times as fast with TWINMEM_TRANSPORT=staged"));
  EXPECT_EQ(advice_after([](Findings& f) { f.exchanges[0].plain_seconds = 3.5; }), "");
  EXPECT_EQ(advice_after([](Findings& f) { f.exchanges[0] = {"auto", "staged", "", 9, 9, true, ""}; }), "");
}

}  // namespace
}  // namespace twinmem::info

#include <nlohmann/json.hpp>

#include "support/support.hpp"

namespace twinmem::test {
namespace {

const BlockReport& row_of(const Report& report, std::string_view label) {
  const auto found = std::ranges::find(report.blocks, label, &BlockReport::label);
  if (found == report.blocks.end()) throw std::runtime_error("no row for " + std::string(label));
  return *found;
}

TEST(Report, CountsEachLabelAndLineAndNamesLeaks) {
  if (!discrete()) GTEST_SKIP();
  in_fresh_process([] {
    const Array<char> early(10, {.kind = AllocKind::Device, .label = "early"});
    EXPECT_FALSE(report().recorded);
    EXPECT_EQ(row_of(report(), "early").live_bytes, 10U);
    start_report();
    const int line = __LINE__ + 2;
    for (int i = 0; i < 3; ++i) {
      Array<char> u(1000, {.label = "u", .mirror = Mirror::Lazy});
      u.to_device();
      to_host(u.data(), Box{{100, 10}, {}, {10, 10}});
    }
    const Report found = report();
    const BlockReport& u = row_of(found, "u");
    EXPECT_TRUE(u.site.file.ends_with("report_test.cpp") && u.site.line == line);
    EXPECT_EQ((std::array{u.live_bytes, u.peak_bytes, u.to_device.copies, u.to_device.bytes, u.to_host.copies,
                          u.to_host.bytes}),
              (std::array<std::size_t, 6>{0, 2000, 3, 3000, 3, 300}));
    ASSERT_EQ(u.syncs.size(), 2U);
    EXPECT_TRUE(u.syncs[1].site.line == line + 2 && u.syncs[1].to_host.bytes == 300);
    EXPECT_EQ(found.pools.at(0).type, MemoryType::Device);
    EXPECT_EQ(found.pools.at(0).usage.reserved_bytes, 2 * mib);
    EXPECT_TRUE(found.findings.empty());
    EXPECT_TRUE(mentions(to_table(found), {"report_test.cpp:" + std::to_string(line), "1.953 KiB",
                                           "Fragmentation", "leaks if the program is over:\n  'early'"}));
  });
}

TEST(Report, MeasuresFragmentation) {
  in_fresh_process([] {
    PoolAllocator pool({.label = "holes"});
    std::vector<Array<char>> blocks;
    for (int i = 0; i < 8; ++i)
      blocks.emplace_back(256 * kib, AllocOptions{.kind = AllocKind::Device, .pool = &pool});
    for (std::size_t i = 0; i < 8; i += 2) blocks[i].reset();
    const PoolReport found = report().pools.at(0);
    EXPECT_TRUE(found.label == "holes" && found.usage.free_bytes == mib);
    EXPECT_DOUBLE_EQ(found.fragmentation, 0.75);
    for (const std::size_t bytes : {std::size_t{100}, mib, 3 * mib})
      blocks.emplace_back(bytes, AllocOptions{.kind = AllocKind::Device, .pool = &pool});
    blocks.clear();
    EXPECT_EQ(report().pools.at(0).fragmentation, 0);
  });
}

TEST(Report, AdvisesWithTheBytesAtStake) {
  if (!discrete()) GTEST_SKIP();
  with_config({.check = true}, [] {
    Array<char> steady(mib, {.label = "steady"});
    Array<char> reset(mib, {.label = "reset"});
    Array<char> pageable(2 * mib, {.kind = AllocKind::HostAligned, .label = "pageable"});
    Array<char> pieces(1000, {.label = "pieces"});
    for (auto* array : {&steady, &reset, &pieces}) std::ranges::fill(*array, 1);
    const OwnedStream stream;
    for (int step = 0; step < 3; ++step) {
      steady.to_device(stream);
      reset.to_device(stream);  // a kernel changes it, so this is needed
      fill(reset.device_data(), mib, char{2}, stream);
      pageable.to_host(stream);
    }
    for (int step = 0; step < 20; ++step) to_host(pieces.data(), 8, stream);  // no batch could join these
    pageable.to_host(stream);
    for (std::size_t i = 0; i < 10; ++i) to_device(&pieces[100 * i], 100, stream);

    const Report found = report();
    std::vector<std::tuple<Waste, std::string, std::size_t, std::size_t>> findings;
    for (const Finding& finding : found.findings)
      findings.emplace_back(finding.waste, finding.label, finding.copies, finding.bytes);
    EXPECT_EQ(findings, (decltype(findings){{Waste::PageableCopies, "pageable", 3, 6 * mib},
                                            {Waste::UnchangedUploads, "steady", 2, 2 * mib},
                                            {Waste::PageableCopies, "pageable", 1, 2 * mib},
                                            {Waste::SmallCopies, "pieces", 10, 1000}}));
    EXPECT_TRUE(mentions(to_table(found), {"Suggestions", "2 of the 2 uploads", "batch", "HostPinned"}));
  });
}

TEST(Report, KeepsLabelsAsTextAndItsSizeBounded) {
  in_fresh_process([] {
    start_report();
    const std::string label = "a \"b\"\n%s {} \\ é";
    const Array<char> odd(5, {.label = label});
    const Array<char> broken(1, {.label = "\xff"});
    const auto json = nlohmann::json::parse(to_json(report()));
    EXPECT_EQ(json["blocks"][0]["label"], label);
    EXPECT_EQ(json["blocks"][0]["live_blocks"], 1);
    EXPECT_EQ(json["totals"]["live_bytes"], manager().stats().live_bytes);
    EXPECT_TRUE(mentions(to_table(report()), {"a \"b\"\\n%s {} \\ é"}));
    for (int step = 0; step < 5000; ++step)
      Array<char>(1, {.kind = AllocKind::HostOnly, .label = std::to_string(step)});
    EXPECT_LT(report().blocks.size(), 4100U);
    EXPECT_EQ(row_of(report(), "(others)").peak_bytes, 1U);
  });
}

TEST(Report, IsPrintedOnceAtFinalizeOrElseAtExit) {
  for (const bool finalizes : {true, false}) {
    const auto program = [=] {
      setenv("TWINMEM_REPORT", " On", 1);
      manager().allocate<char>(1024, {.kind = AllocKind::Device, .label = "lost"});
      if (finalizes) finalize();
      std::exit(0);
    };
    EXPECT_EXIT(
        program(), testing::ExitedWithCode(0),
        "^twinmem: report\nLabel[^:]*report_test.cpp:[^:]*report_test.cpp:[^:]*over:\n  'lost'[^L]*$");
  }
}

}  // namespace
}  // namespace twinmem::test

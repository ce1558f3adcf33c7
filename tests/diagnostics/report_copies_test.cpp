// The report says which lines moved how many bytes, how fast, and which copies and waits were wasted.
#include <numeric>
#include <thread>

#include "diagnostics/report_support.hpp"

namespace twinmem::test {
namespace {

class ReportedCopies : public testing::Test {
 protected:
  void SetUp() override {
    if (!discrete()) GTEST_SKIP();
  }

  static void while_recording(const std::function<void(Stream)>& body, const Config& config = {}) {
    with_config(config, [&] {
      start_report();
      const OwnedStream stream;
      body(stream);
    });
  }

  static TransferReport transfer_at(int line) {
    for (const TransferReport& row : report().transfers) {
      if (row.site.line == line && row.site.file.ends_with("report_copies_test.cpp")) return row;
    }
    throw std::runtime_error("no copy at line " + std::to_string(line));
  }

  static std::vector<std::string> labels_of_unchanged_uploads() {
    std::vector<std::string> labels;
    for (const Finding& finding : suggestions_of(Waste::UnchangedUploads)) labels.push_back(finding.label);
    std::ranges::sort(labels);
    return labels;
  }
};

TEST_F(ReportedCopies, EachFormOfCopyIsCountedAtItsLine) {
  while_recording([](Stream stream) {
    Array<char> u(1000, {.label = "u"});
    Array<char> pageable(3000, {.kind = AllocKind::HostAligned, .label = "pageable"});
    Array<char> scratch(1000, {.kind = AllocKind::Device, .label = "scratch"});
    const int first = __LINE__ + 2;
    Graph graph(stream, [&] {
      u.to_host(stream);
      copy(scratch.data(), u.device_data(), 500, stream);
    });
    for (int step = 0; step < 3; ++step) {
      u.to_device(stream);
      pageable.to_host(stream);
      to_host(u.data(), Box{{100, 10}, {}, {10, 10}});
      to_device({Region{u.data(), 10}, Region{&u[500], 20}}, stream);
      copy(scratch.data(), pageable.data(), 700, stream);
      graph.launch(stream);
    }
    stream.wait();
    using enum CopyDirection;
    const auto at = [&](int offset) {
      const TransferReport row = transfer_at(first + offset);
      EXPECT_EQ(row.all.copies, 3U) << offset;
      return std::tuple(row.label, row.direction, row.form, row.pageable, row.all.bytes);
    };
    EXPECT_EQ(at(0), std::tuple("u", ToHost, CopyForm::Replay, false, 3000U));
    EXPECT_EQ(at(1), std::tuple("scratch", OnDevice, CopyForm::Replay, false, 1500U));
    EXPECT_EQ(at(4), std::tuple("u", ToDevice, CopyForm::Plain, false, 3000U));
    EXPECT_EQ(at(5), std::tuple("pageable", ToHost, CopyForm::Plain, true, 9000U));
    EXPECT_EQ(at(6), std::tuple("u", ToHost, CopyForm::Box, false, 300U));
    EXPECT_EQ(at(7), std::tuple("", ToDevice, CopyForm::Batch, false, 90U));
    EXPECT_EQ(at(8), std::tuple("scratch", ToDevice, CopyForm::Plain, true, 2100U));
    EXPECT_EQ(report().transfers.size(), 7U);
    EXPECT_EQ(report().transfers.front().label, "pageable");
    for (const int blocking : {5, 6, 8}) EXPECT_EQ(transfer_at(first + blocking).timed.copies, 3U);
    EXPECT_EQ(transfer_at(first).timed.copies, 0U);
    EXPECT_TRUE(
        mentions(to_table(report()), {"down, in a graph", "up, batch", "up, pageable", "Peak speed:"}));
  });
}

TEST_F(ReportedCopies, EventsTimeASampleOfAsynchronousCopies) {
  if (on_backend("sim")) GTEST_SKIP();
  while_recording([](Stream stream) {
    Array<char> u(mib);
    for (int step = 0; step < 200; ++step) u.to_host(stream);
    stream.wait();
    const TransferReport row = report().transfers.at(0);
    EXPECT_EQ(row.all.copies, 200U);
    EXPECT_TRUE(row.timed.copies >= 4 && row.timed.copies <= 20) << row.timed.copies;
    EXPECT_EQ(row.timed.bytes, row.timed.copies * mib);
  });
}

TEST_F(ReportedCopies, TheLinkIsNotMeasuredInACapture) {
  while_recording([](Stream stream) {
    Graph graph(stream, [&] {
      const Temporary<char> scratch(100, stream);
      fill(scratch.data(), 100, char{1}, stream);
    });
    graph.launch(stream);
    EXPECT_FALSE(report().link);
    const std::size_t reserved = manager().stats().reserved_bytes;
    const Array<char> first(100, {.kind = AllocKind::Device});
    const LinkReport link = report().link.value_or(LinkReport{});
    EXPECT_TRUE(link.to_device_bytes_per_second > 0 && link.to_host_bytes_per_second > 0 && link.bytes != 0);
    EXPECT_LE(manager().stats().reserved_bytes, reserved + (2 * mib));
  });
}

TEST_F(ReportedCopies, OnlyAnUploadThatChangesNoByteIsUnchanged) {
  for (const AllocKind kind : {AllocKind::HostPinned, AllocKind::HostAligned}) {
    while_recording([=](Stream stream) {
      constexpr std::size_t bytes = (4 * mib) + 100;  // One load of the comparison's buffer is too small.
      const auto make = [&](std::string_view label) {
        Array<char> made(bytes, {.kind = kind, .label = label});
        std::ranges::fill(made, 1);
        return made;
      };
      Array<char> steady = make("steady");
      Array<char> last_byte = make("last byte");
      Array<char> reset = make("reset");
      for (int step = 0; step < 3; ++step) {
        // The stream changes the byte, so the host would still see the old value at the call.
        stall(stream, 1000);
        stream.enqueue([&] { ++last_byte[bytes - 1]; });
        for (Array<char>* array : {&steady, &last_byte, &reset}) array->to_device(stream);
        fill(reset.device_data() + mib, 1, char{2}, stream);
      }
      stream.wait();
      EXPECT_EQ(labels_of_unchanged_uploads(), std::vector<std::string>{"steady"});
      const Finding finding = suggestions_of(Waste::UnchangedUploads).at(0);
      EXPECT_EQ(std::pair(finding.copies, finding.bytes), std::pair(std::size_t{2}, 2 * bytes));
      EXPECT_DOUBLE_EQ(finding.saved_seconds, finding.seconds);
      EXPECT_TRUE(mentions(finding.evidence, {"2 of the 2 uploads", "100%"}));
    });
  }
}

TEST_F(ReportedCopies, UnchangedBoxesBatchesAndPlainCopiesAreFound) {
  while_recording([](Stream stream) {
    Array<char> boxed(1000, {.label = "boxed"});
    Array<char> batched(1000, {.label = "batched"});
    Array<char> changing(1000, {.label = "changing"});
    Array<char> copied(1000, {.kind = AllocKind::Device, .label = "copied"});
    const std::vector<char> source(1000, 3);
    for (auto* array : {&boxed, &batched, &changing}) std::ranges::fill(*array, 1);
    for (int step = 0; step < 3; ++step) {
      ++boxed[50];  // It lies between the box's rows.
      ++changing[0];
      to_device(boxed.data(), Box{{100, 10}, {}, {10, 10}}, stream);
      to_device({region(batched), region(changing)}, stream);
      copy(copied.data(), source.data(), source.size());
    }
    EXPECT_EQ(labels_of_unchanged_uploads(), (std::vector<std::string>{"batched", "boxed", "copied"}));
  });
}

TEST_F(ReportedCopies, FewOfManyUploadsAreCompared) {
  while_recording([](Stream stream) {
    Array<char> steady(100, {.label = "steady"});
    Array<char> half(100, {.label = "half"});
    for (auto* array : {&steady, &half}) std::ranges::fill(*array, 1);
    for (int step = 0; step < 2000; ++step) {
      half[0] = static_cast<char>(step / 2);
      for (auto* array : {&steady, &half}) array->to_device(stream);
      stream.wait();
    }
    for (const Finding& finding : suggestions_of(Waste::UnchangedUploads)) {
      const double share = finding.saved_seconds / finding.seconds;
      EXPECT_TRUE(finding.label == "steady" ? share > 0.999 : share > 0.2 && share < 0.8) << share;
      EXPECT_LT(finding.copies, 100U);
      EXPECT_TRUE(mentions(finding.evidence, {"1999 repeated"}));
    }
    EXPECT_EQ(labels_of_unchanged_uploads(), (std::vector<std::string>{"half", "steady"}));
  });
}

TEST_F(ReportedCopies, TrackingAndEvictionMakeNoFalseClaim) {
  while_recording(
      [](Stream stream) {
        std::vector<Array<std::uint8_t>> fields;
        for (int i = 0; i < 3; ++i) {
          fields.emplace_back(20 * mib, AllocOptions{.label = "field", .mirror = Mirror::Evictable});
          on_host(fields.back(), Access::Write)[0] = static_cast<std::uint8_t>(i);
        }
        for (int step = 0; step < 6; ++step) {
          auto& field = fields[static_cast<std::size_t>(step) % 3];
          const auto access = on_device(field, Access::ReadWrite, stream);
          launch({access.data(), access.data(), 1, 1, 10}, stream);
        }
        EXPECT_EQ(on_host(fields[2], Access::Read)[0], 22);
        stream.wait();
        EXPECT_GT(manager().stats().evictions, 0U);
        EXPECT_TRUE(labels_of_unchanged_uploads().empty());
        EXPECT_EQ(memory_of(MemoryType::Device).peak_bytes, 40 * mib);
        EXPECT_EQ(memory_of(MemoryType::Pinned).peak_bytes, 60 * mib);
        const std::vector<TransferReport> rows = report().transfers;
        const auto add = [](std::size_t sum, const TransferReport& row) { return sum + row.all.bytes; };
        EXPECT_EQ(std::accumulate(rows.begin(), rows.end(), std::size_t{0}, add),
                  manager().stats().bytes_to_device + manager().stats().bytes_to_host);
      },
      {.device_budget = 48 * mib});
}

TEST_F(ReportedCopies, SavingsFollowFromTheMeasuredTimesAndAreRanked) {
  while_recording([](Stream stream) {
    Array<char> pageable(2 * mib, {.kind = AllocKind::HostAligned});
    Array<char> pieces(1000);
    for (int step = 0; step < 3; ++step) {
      pageable.to_host(stream);
      for (std::size_t i = 0; i < 10; ++i) to_host(&pieces[100 * i], 100, stream);
    }
    stream.wait();
    const Report found = report();
    const LinkReport link = found.link.value_or(LinkReport{});
    const Finding large = suggestions_of(Waste::PageableCopies, found).at(0);
    EXPECT_NEAR(large.seconds, found.transfers.at(0).timed_seconds, 1e-9);
    EXPECT_NEAR(
        large.saved_seconds,
        std::max(0.0, large.seconds - (6 * mib / link.to_host_bytes_per_second) - (3 * link.latency_seconds)),
        1e-9);
    const Finding small = suggestions_of(Waste::SmallCopies, found).at(0);
    EXPECT_EQ(small.copies, 30U);
    EXPECT_NEAR(small.seconds, found.transfers.at(1).call_seconds, 1e-9);
    EXPECT_NEAR(small.saved_seconds,
                std::max(0.0, (0.9 * small.seconds) - (3000 / link.to_host_bytes_per_second)), 1e-9);
    EXPECT_TRUE(std::ranges::is_sorted(found.suggestions, std::greater<>(), &Finding::saved_seconds));
  });
}

TEST_F(ReportedCopies, CopiesToBlocksThatAreReleasedInBetweenAreNoBatch) {
  while_recording([](Stream /*stream*/) {
    const std::vector<char> series(20);
    for (const char& value : series) {
      Array<char> scratch(1, {.kind = AllocKind::Device});
      copy(scratch.data(), &value, 1);
    }
    EXPECT_EQ(report().transfers.at(0).all.copies, 20U);
    EXPECT_TRUE(suggestions_of(Waste::SmallCopies).empty());
  });
}

TEST_F(ReportedCopies, AWaitIsCountedOnceAndIsNoPartOfItsCopy) {
  while_recording([](Stream stream) {
    Array<char> u(1000);
    Event event;
    const int line = __LINE__ + 3;
    for (int step = 0; step < 3; ++step) {
      stall(stream, 1000);
      u.to_host();
      stream.wait();
      event.record(stream);
      event.wait();
    }
    const Report found = report();
    std::size_t waits = 0;
    for (const WaitReport& row : found.waits) {
      waits += row.waits;
      EXPECT_LE(row.overlap_seconds, row.seconds * 1.000001);
    }
    EXPECT_EQ(waits, 9U);
    const auto at_sync =
        std::ranges::find(found.waits, line, [](const WaitReport& row) { return row.site.line; });
    ASSERT_NE(at_sync, found.waits.end());
    EXPECT_EQ(at_sync->waits, 3U);
    EXPECT_LE(at_sync->seconds + found.transfers.at(0).call_seconds, found.seconds);
  });
}

TEST_F(ReportedCopies, ThreadsThatWaitAtOnceSaveOnlyWhatOneOfThemDoes) {
  while_recording([](Stream /*stream*/) {
    const auto loop = [] {
      const auto nap = [] { std::this_thread::sleep_for(std::chrono::milliseconds(5)); };
      const OwnedStream own;
      for (int step = 0; step < 4; ++step) {
        own.enqueue(nap);
        own.wait();
        nap();
      }
    };
    std::array threads = {std::thread(loop), std::thread(loop), std::thread(loop), std::thread(loop)};
    for (std::thread& thread : threads) thread.join();
    const Report found = report();
    const Finding finding = suggestions_of(Waste::Waits, found).at(0);
    EXPECT_LT(finding.saved_seconds, found.seconds);
    EXPECT_TRUE(mentions(finding.evidence, {"on any one thread"}));
  });
}

}  // namespace
}  // namespace twinmem::test

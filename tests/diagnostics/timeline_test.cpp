#include <unistd.h>
#include <nlohmann/json.hpp>

#include <filesystem>
#include <fstream>

#include "support/support.hpp"

namespace twinmem::test {
namespace {

using Json = nlohmann::json;

/// Runs `body` with a trace, whose name it is given.
void tracing(const std::function<void(const std::string&)>& body) {
  in_fresh_process([&] {
    const std::filesystem::path folder = testing::TempDir() + "Twinmem Trace %d " + std::to_string(getpid());
    std::filesystem::create_directory(folder);
    const std::string path = folder / "Trace.json";
    setenv("TWINMEM_TRACE", (" " + path).c_str(), 1);
    body(path);
    std::filesystem::remove_all(folder);
  });
}

std::vector<Json> events_named(const std::string& path, const std::string& name) {
  std::vector<Json> events = Json::parse(std::ifstream(path)).at("traceEvents");
  std::erase_if(events, [&](const Json& event) { return event.at("name") != name; });
  return events;
}

TEST(Timeline, ShowsAllocationsCountersAndCopiesWhenTheirStreamsRanThem) {
  if (!discrete()) GTEST_SKIP();
  tracing([](const std::string& path) {
    const std::string label = "u \"1\"\n%s";
    {
      Array<char> u(mib, {.label = label});
      const OwnedStream stream;
      u.to_host(stream);
      stream.wait();
      stream.enqueue([] { usleep(20000); });
      u.to_device(stream);
    }
    finalize();
    EXPECT_EQ(events_named(path, "allocate " + label).at(0)["args"],
              (Json{{"label", label}, {"bytes", mib}}));
    EXPECT_EQ(events_named(path, "release " + label).size(), 1U);
    const std::vector<Json> live = events_named(path, "live");
    EXPECT_TRUE(live.at(0)["ph"] == "C" && live.at(0)["args"]["bytes"] == 2 * mib &&
                live.back()["args"]["bytes"] == 0);

    const std::vector<Json> copies = events_named(path, "to_device " + label);
    ASSERT_EQ(copies.size(), 2U) << "the call, and the copy";
    EXPECT_EQ(copies[1]["tid"], events_named(path, "thread_name").at(0)["tid"]);
    EXPECT_NE(copies[1]["tid"], copies[0]["tid"]);
    const double download = events_named(path, "to_host " + label).at(1)["ts"];
    if (on_backend("sim") || on_real_gpu()) {
      EXPECT_GE(copies[1]["ts"].get<double>(), download + 19000) << "it ran after the host work before it";
    }
  });
}

TEST(Timeline, GoesToItsFileAsItGrowsAndIsAlwaysComplete) {
  tracing([](const std::string& path) {
    manager();
    EXPECT_EQ(events_named(path, "process_name").size(), 1U);
    for (int i = 0; i < 2000; ++i) Array<char>(1, {.kind = AllocKind::HostOnly});
    EXPECT_GT(events_named(path, "allocate").size(), 1800U);
    finalize();
    EXPECT_EQ(events_named(path, "allocate").size(), 2000U);
  });
}

TEST(Timeline, HasAFileForEachRank) {
  tracing([](const std::string& path) {
    setenv("OMPI_COMM_WORLD_RANK", "3", 1);
    setenv("OMPI_COMM_WORLD_SIZE", "4", 1);
    manager();
    EXPECT_FALSE(std::filesystem::exists(path));
    EXPECT_EQ(events_named(path.substr(0, path.size() - 4) + "3.json", "process_name").at(0)["pid"], 3);
  });
}

TEST(Timeline, AnUnwritablePathIsAnErrorAtStartUp) {
  in_fresh_process([] {
    EXPECT_TRUE(throws<Error>([] { initialize({.trace = "/no/such/t.json"}); },
                              {"TWINMEM_TRACE", "/no/such/t.json", "No such file"}));
    EXPECT_TRUE(throws<Error>([] { initialize({.trace = "/dev/full"}); }, {"No space"}));
    setenv("TWINMEM_TRACE", "On", 1);
    EXPECT_TRUE(throws<Error>([] { manager(); }, {"a file name"}));
  });
}

}  // namespace
}  // namespace twinmem::test

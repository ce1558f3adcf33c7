#include "profile/rank_record.hpp"

#include <algorithm>
#include <cerrno>
#include <vector>

#include "base/json.hpp"

namespace twinmem::detail {
namespace {

/// Halves the number of intervals of one side's memory over time. Of each pair it keeps the interval with
/// more memory in use, so the peak stays.
void join_intervals(Json& memory) {
  Json& series = memory["series"];
  const std::size_t count = series.front()["bytes"].size();
  std::vector<std::size_t> totals(count + 1);
  for (const Json& one : series) {
    for (std::size_t i = 0; i < count; ++i) totals[i] += one["bytes"][i].get<std::size_t>();
  }
  for (Json& one : series) {
    Json kept = Json::array();
    for (std::size_t i = 0; i < count; i += 2)
      kept.push_back(one["bytes"][totals[i + 1] > totals[i] ? i + 1 : i]);
    one["bytes"] = std::move(kept);
  }
  memory["interval_seconds"] = 2 * memory["interval_seconds"].get<double>();
}

/// Keeps the first `most` entries of every list, which are the largest, and cuts very long texts.
void cut_lists(Json& json, std::size_t most) {  // NOLINT(misc-no-recursion)
  constexpr std::size_t longest_text = 512;
  if (json.is_string() && json.get_ref<std::string&>().size() > longest_text)
    json = json.get_ref<std::string&>().substr(0, longest_text) + "...";
  if (!json.is_structured()) return;
  if (json.is_array() && json.size() > most) json.get_ref<Json::array_t&>().resize(most);
  for (Json& part : json) cut_lists(part, most);
}

void shorten(Json& report, std::size_t most) {
  for (Json& memory : report["memory"]) {
    Json& series = memory["series"];
    if (series.size() > most) series.clear();  // A plot that lacks some holders would be wrong.
    while (!series.empty() && series.front()["bytes"].size() > most) join_intervals(memory);
  }
  cut_lists(report, most);
}

/// A '<' could end the script element that holds the JSON.
std::string as_script_text(const Json& json) {
  std::string text;
  for (const char c : text_of(json)) c == '<' ? text += "\\u003c" : text += c;
  return text;
}

}  // namespace

std::string rank_record(const Report& report, LauncherRank launch, std::string_view ending,
                        std::size_t most_bytes) {
  Json record = {{"rank", launch.rank},
                 {"ranks", launch.knows_ranks ? launch.ranks : launch.rank + 1},
                 {"program", program_invocation_short_name},
                 {"ending", ending},
                 {"shortened", false},
                 {"report", Json::parse(to_json(report))}};
  std::string text = as_script_text(record);
  if (text.size() <= most_bytes) return text;
  // The page's scripts do not read these.
  for (const char* key : {"totals", "blocks", "pools", "findings"}) record["report"].erase(key);
  text = as_script_text(record);
  for (std::size_t most = 512; text.size() > most_bytes && most != 0;) {
    most /= 2;
    record["shortened"] = true;
    shorten(record["report"], most);
    text = as_script_text(record);
  }
  return text;
}

}  // namespace twinmem::detail

#include "page/rank_record.hpp"

#include <algorithm>
#include <cerrno>

#include "base/json.hpp"

namespace twinmem::detail {
namespace {

/// Keeps the first `most` entries of every list, which are the largest, and cuts very long texts.
void shorten(Json& json, std::size_t most) {  // NOLINT(misc-no-recursion)
  constexpr std::size_t longest_text = 512;
  if (json.is_string() && json.get_ref<std::string&>().size() > longest_text)
    json = json.get_ref<std::string&>().substr(0, longest_text) + "…";
  if (!json.is_structured()) return;
  if (json.is_array() && json.size() > most) json.get_ref<Json::array_t&>().resize(most);
  for (Json& part : json) shorten(part, most);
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
  for (std::size_t most = 512; text.size() > most_bytes && most != 0;) {
    most /= 2;
    record["shortened"] = true;
    shorten(record["report"], most);
    text = as_script_text(record);
  }
  return text;
}

}  // namespace twinmem::detail

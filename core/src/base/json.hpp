#pragma once

#include <nlohmann/json.hpp>

#include <string>

namespace twinmem::detail {

using Json = nlohmann::ordered_json;

/// A label need not be UTF-8, and JSON must be.
inline std::string text_of(const Json& json, int indent = -1) {
  return json.dump(indent, ' ', false, Json::error_handler_t::replace);
}

}  // namespace twinmem::detail

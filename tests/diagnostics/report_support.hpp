#pragma once

#include <algorithm>
#include <stdexcept>

#include "support/support.hpp"

namespace twinmem::test {

inline std::vector<Finding> suggestions_of(Waste waste, const Report& found = report()) {
  std::vector<Finding> chosen;
  std::ranges::copy_if(found.suggestions, std::back_inserter(chosen),
                       [&](const Finding& each) { return each.waste == waste; });
  return chosen;
}

inline MemoryReport memory_of(MemoryType type, const Report& found = report()) {
  const auto row = std::ranges::find(found.memory, type, &MemoryReport::type);
  if (row == found.memory.end()) throw std::runtime_error("no such memory was used");
  return *row;
}

using Holders = std::vector<std::pair<std::string, std::size_t>>;
inline Holders labels_and_bytes(const std::vector<MemoryHolder>& holders) {
  Holders pairs;
  for (const MemoryHolder& holder : holders) pairs.emplace_back(holder.label, holder.bytes);
  return pairs;
}

}  // namespace twinmem::test

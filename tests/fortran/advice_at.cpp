#include <twinmem/sim.hpp>

/// Returns the number of the one piece of advice on the page at `ptr`, 0 if it has none, and -1 if it has
/// several.
extern "C" int advice_at(const void* ptr) {
  const std::vector<twinmem::Advice> advice = twinmem::sim::advice_at(ptr);
  if (advice.empty()) return 0;
  return advice.size() == 1 ? static_cast<int>(advice[0]) : -1;
}

#include "pattern/index_box.hpp"

#include <functional>
#include <numeric>
#include <utility>

namespace twinmem::mpi::detail {
namespace {

/// Appends to `remainder` the parts of `box` that lie in no hole. Halves the box until each half has few
/// holes.
// NOLINTNEXTLINE(misc-no-recursion): The recursion is at most 93 calls deep.
void add_remainder(const IndexBox& box, std::span<const IndexBox> all_holes,
                   std::vector<IndexBox>& remainder) {
  constexpr std::size_t few_holes = 32;
  std::vector<IndexBox> holes;
  for (const IndexBox& hole : all_holes) {
    const IndexBox common = hole & box;
    if (common == box) return;
    if (!common.empty()) holes.push_back(common);
  }
  if (holes.size() <= few_holes) {
    std::vector parts = {box};
    for (const IndexBox& hole : holes) subtract(parts, hole);
    remainder.insert(remainder.end(), parts.begin(), parts.end());
    return;
  }
  const std::size_t axis = std::ranges::max({std::size_t{2}, std::size_t{1}, std::size_t{0}}, {},
                                            std::bind_front(&IndexBox::count, box));
  IndexBox lower = box;
  IndexBox upper = box;
  lower.end[axis] = upper.first[axis] = std::midpoint(box.first[axis], box.end[axis]);
  add_remainder(lower, holes, remainder);
  add_remainder(upper, holes, remainder);
}

}  // namespace

void subtract(std::vector<IndexBox>& boxes, const IndexBox& hole) {
  for (std::size_t i = 0, original_count = boxes.size(); i < original_count; ++i) {
    const IndexBox common = boxes[i] & hole;
    if (common.empty()) continue;
    IndexBox rest = boxes[i];
    boxes[i] = {};
    // Cutting along the slowest axis first leaves most parts with whole rows.
    for (std::size_t axis = 3; axis-- > 0;) {
      IndexBox below = rest;
      IndexBox above = rest;
      below.end[axis] = rest.first[axis] = common.first[axis];
      above.first[axis] = rest.end[axis] = common.end[axis];
      boxes.insert(boxes.end(), {below, above});
    }
  }
  std::erase_if(boxes, std::mem_fn(&IndexBox::empty));
}

void subtract(std::vector<IndexBox>& boxes, std::span<const IndexBox> holes) {
  if (holes.empty()) return;
  std::vector<IndexBox> remainder;
  for (const IndexBox& box : boxes) {
    if (!box.empty()) add_remainder(box, holes, remainder);
  }
  boxes = std::move(remainder);
}

bool is_covered(const IndexBox& box, std::span<const IndexBox> parts) {
  std::vector uncovered = {box};
  subtract(uncovered, parts);
  return box.empty() || uncovered.empty();
}

std::vector<IndexBox> union_within(const IndexBox& whole, std::vector<IndexBox> parts) {
  // Cutting the largest parts first leaves the fewest pieces.
  std::ranges::sort(parts, std::greater(),
                    [](const IndexBox& part) { return part.count(0) * part.count(1) * part.count(2); });
  std::vector uncovered = {whole};
  subtract(uncovered, parts);
  std::vector all = {whole};
  subtract(all, uncovered);
  return all;
}

std::vector<IndexBox> values_taken_by(const IndexBox& cells, std::span<const IndexBox> touching,
                                      const std::array<bool, 3>& staggered) {
  if (cells.empty()) return {};
  std::vector<IndexBox> taken;
  std::vector<IndexBox> given_away;
  // A shift leads from a cell to one of its values.
  for_each_point(IndexBox{{}, {1, 1, 1}}.with_upper_faces(staggered), [&](const Point& shift) {
    std::vector parts = {cells.shifted(shift)};
    subtract(parts, given_away);
    taken.insert(taken.end(), parts.begin(), parts.end());
    given_away.push_back(cells.shifted(shift));
    for (const IndexBox& other : touching) given_away.push_back(other.shifted(shift));
    return true;
  });
  return taken;
}

IndexBox enclosing_box(std::span<const IndexBox> boxes) {
  IndexBox all = boxes.empty() ? IndexBox{} : boxes.front();
  for (const IndexBox& box : boxes) {
    for (std::size_t axis = 0; axis < 3; ++axis) {
      all.first[axis] = std::min(all.first[axis], box.first[axis]);
      all.end[axis] = std::max(all.end[axis], box.end[axis]);
    }
  }
  return all;
}

}  // namespace twinmem::mpi::detail

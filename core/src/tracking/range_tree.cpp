#include "tracking/range_tree.hpp"

#include <algorithm>
#include <bit>
#include <utility>

namespace twinmem::detail {
namespace {

/// A treap is balanced if its priorities have nothing to do with its keys, so a node's number is scrambled.
std::uint64_t priority_of(RangeTrees::Node node) {
  std::uint64_t bits = (node + 1ULL) * 0x9E3779B97F4A7C15ULL;
  bits ^= bits >> 32U;
  return bits * 0xD6E8FEB86659FD93ULL;
}

}  // namespace

void RangeTrees::reserve() {
  if (free_list_ == empty) nodes_.reserve(std::bit_ceil(nodes_.size() + 1));
}

bool RangeTrees::precedes(Node first, Node second) const {
  return std::pair(range(first).begin, first) < std::pair(range(second).begin, second);
}

RangeTrees::Node RangeTrees::update_max_end(Node node) noexcept {
  Entry& entry = nodes_[node];
  entry.max_end = std::max({entry.range.end, max_end(entry.lower), max_end(entry.higher)});
  return node;
}

RangeTrees::Node RangeTrees::join(Node lower, Node higher) noexcept {
  if (lower == empty || higher == empty) return lower == empty ? higher : lower;
  if (priority_of(lower) > priority_of(higher)) {
    nodes_[lower].higher = join(nodes_[lower].higher, higher);
    return update_max_end(lower);
  }
  nodes_[higher].lower = join(lower, nodes_[higher].lower);
  return update_max_end(higher);
}

void RangeTrees::split(Node tree, Node at, Node& lower, Node& higher) noexcept {
  if (tree == empty) {
    lower = higher = empty;
  } else if (precedes(tree, at)) {
    split(nodes_[tree].higher, at, nodes_[tree].higher, higher);
    lower = update_max_end(tree);
  } else {
    split(nodes_[tree].lower, at, lower, nodes_[tree].lower);
    higher = update_max_end(tree);
  }
}

RangeTrees::Node RangeTrees::insert(Node& tree, const Range& range) {
  Node node = free_list_;
  if (node == empty) {
    node = static_cast<Node>(nodes_.size());
    nodes_.emplace_back();
  } else {
    free_list_ = nodes_[node].lower;
  }
  nodes_[node] = {range, range.end, empty, empty};
  if (tree == empty) return tree = node;
  Node lower = empty;
  Node higher = empty;
  split(tree, node, lower, higher);
  tree = join(join(lower, node), higher);
  return node;
}

void RangeTrees::erase(Node& tree, Node node) noexcept {
  Entry& root = nodes_[tree];
  if (tree == node) {
    tree = join(root.lower, root.higher);
    root.lower = std::exchange(free_list_, node);
  } else {
    erase(precedes(node, tree) ? root.lower : root.higher, node);
    update_max_end(tree);
  }
}

std::size_t RangeTrees::max_end_before(Node tree, std::size_t offset) const {
  std::size_t furthest = 0;
  while (tree != empty) {
    const Entry& entry = nodes_[tree];
    const bool before = entry.range.begin < offset;
    if (before) furthest = std::max({furthest, entry.range.end, max_end(entry.lower)});
    tree = before ? entry.higher : entry.lower;
  }
  return furthest;
}

std::size_t RangeTrees::next_begin(Node tree, std::size_t offset, std::size_t otherwise) const {
  while (tree != empty) {
    const Entry& entry = nodes_[tree];
    const bool after = entry.range.begin > offset;
    if (after) otherwise = std::min(otherwise, entry.range.begin);
    tree = after ? entry.lower : entry.higher;
  }
  return otherwise;
}

std::vector<Range> RangeTrees::covered(Node tree, const Range& range) const {
  std::vector<Range> parts;
  for (std::size_t next = range.begin; next < range.end;) {
    const std::size_t end = std::min(max_end_before(tree, next + 1), range.end);
    if (end > next) parts.push_back({next, end});
    next = end > next ? end : next_begin(tree, next, range.end);
  }
  return parts;
}

}  // namespace twinmem::detail

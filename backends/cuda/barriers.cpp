// CUDA lists a graph's nodes in the order in which they were added, so the barriers cut that list into
// sections. CUDA does not document that order, so the first barrier's position, the barriers' order and every
// edge are checked against it. Even counting the nodes at each barrier would take quadratic time.
#include "cuda/barriers.hpp"

#include <algorithm>
#include <unordered_map>
#include <vector>

#include <twinmem/error.hpp>

#include "cuda/calls.hpp"

namespace twinmem::detail::cuda {
namespace {

using Nodes = std::vector<cudaGraphNode_t>;
using Positions = std::unordered_map<cudaGraphNode_t, std::size_t>;

[[noreturn]] void throw_out_of_order() {
  throw Error(
      "twinmem: CUDA does not list this Graph's nodes in the order of their capture, so its blocks "
      "cannot share memory safely; allocate them outside the graph");
}

Nodes nodes_of(cudaGraph_t graph) {
  std::size_t count = 0;
  submit("cudaGraphGetNodes", [&] { return cudaGraphGetNodes(graph, nullptr, &count); });
  Nodes nodes(count);
  if (count == 0) return nodes;
  submit("cudaGraphGetNodes", [&] { return cudaGraphGetNodes(graph, nodes.data(), &count); });
  return nodes;
}

/// Of the nodes between two barriers, `first` wait for none of the others, and `last` are waited for by none.
struct Section {
  Nodes first;
  Nodes last;
};

Section section_of(const Nodes& nodes, const Positions& positions, std::size_t begin, std::size_t end) {
  Section section;
  std::vector<bool> waited_for(end - begin);
  for (std::size_t i = begin; i < end; ++i) {
    bool waits = false;
    for (cudaGraphNode_t dependency : full_dependencies_of(nodes[i])) {
      const std::size_t position = positions.at(dependency);
      if (position > i) throw_out_of_order();
      if (position >= begin) waited_for[position - begin] = waits = true;
    }
    if (!waits) section.first.push_back(nodes[i]);
  }
  for (std::size_t i = begin; i < end; ++i) {
    if (!waited_for[i - begin]) section.last.push_back(nodes[i]);
  }
  return section;
}

bool ordered_already(const Nodes& before, const Nodes& after) {
  if (before.empty() || after.empty()) return true;
  return before.size() == 1 && std::ranges::all_of(after, [&](cudaGraphNode_t node) {
           return std::ranges::count(full_dependencies_of(node), before.front()) != 0;
         });
}

}  // namespace

void Barriers::add(cudaGraph_t graph) {
  if (barriers_.empty()) nodes_before_first_ = nodes_of(graph).size();
  cudaGraphNode_t node = nullptr;
  submit("cudaGraphAddEmptyNode", [&] { return cudaGraphAddEmptyNode(&node, graph, nullptr, 0); });
  barriers_.push_back(node);
}

void Barriers::connect(cudaGraph_t graph) const {
  if (barriers_.empty() || is_unloading()) return;
  const Nodes nodes = nodes_of(graph);
  Positions positions;
  for (cudaGraphNode_t node : nodes) positions.emplace(node, positions.size());

  if (positions.at(barriers_.front()) != nodes_before_first_) throw_out_of_order();
  Nodes before = section_of(nodes, positions, 0, nodes_before_first_).last;
  for (std::size_t i = 0; i < barriers_.size(); ++i) {
    const std::size_t begin = positions.at(barriers_[i]) + 1;
    const std::size_t end = i + 1 < barriers_.size() ? positions.at(barriers_[i + 1]) : nodes.size();
    if (end < begin) throw_out_of_order();
    Section after = section_of(nodes, positions, begin, end);
    if (ordered_already(before, after.first)) {
      // CUDA launches a straight line of kernels faster. It keeps the node if the graph allocates memory.
      succeeds([&] { return cudaGraphDestroyNode(barriers_[i]); });
    } else {
      for (cudaGraphNode_t node : before) add_dependency(graph, node, barriers_[i]);
      for (cudaGraphNode_t node : after.first) add_dependency(graph, barriers_[i], node);
    }
    if (begin != end) before = std::move(after.last);
  }
}

}  // namespace twinmem::detail::cuda

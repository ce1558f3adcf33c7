#include "datatype/layout.hpp"

#include <functional>
#include <string_view>
#include <type_traits>

namespace twinmem::mpi::detail {

Subtree Subtree::run(std::uint64_t bytes) {
  const auto length = static_cast<std::int64_t>(bytes);
  return {{.element_bytes = bytes, .stride = length}, bytes, {0, length}};
}

Subtree Subtree::shifted(std::int64_t by) const {
  Subtree moved = {node, bytes, bounds.shifted(by)};
  moved.node.displacement += by;
  return moved;
}

LayoutNode LayoutBuilder::parent_of(std::span<const Subtree> children) {
  LayoutNode parent = {.first_child = static_cast<std::uint32_t>(table_.size()),
                       .child_count = static_cast<std::uint32_t>(children.size())};
  for (const Subtree& child : children) {
    table_.emplace_back(child.node).packed_offset = parent.element_bytes;
    parent.element_bytes += child.bytes;
  }
  static_assert(std::has_unique_object_representations_v<LayoutNode>);
  const auto added = std::span(table_).last(children.size());
  const std::size_t hash =
      std::hash<std::string_view>()({reinterpret_cast<const char*>(added.data()), added.size_bytes()});
  for (auto [known, end] = first_child_by_hash_.equal_range(hash); known != end; ++known) {
    if (!std::ranges::equal(added, std::span(table_).subspan(known->second, added.size()))) continue;
    table_.resize(parent.first_child);
    parent.first_child = known->second;
    return parent;
  }
  first_child_by_hash_.emplace(hash, parent.first_child);
  return parent;
}

Subtree LayoutBuilder::repeat(Subtree element, std::uint64_t count, std::int64_t stride) {
  if (count == 0 || element.bytes == 0) return {};
  if (count == 1) return element;
  const auto inner_count = static_cast<std::int64_t>(element.bytes / element.node.element_bytes);
  if (element.is_run() && stride == static_cast<std::int64_t>(element.bytes))
    return Subtree::run(count * element.bytes).shifted(element.node.displacement);
  if (inner_count == 1) {
    element.node.stride = stride;
  } else if (inner_count * element.node.stride != stride) {
    element.node = parent_of({&element, 1});
    element.node.stride = stride;
  }
  return {element.node, count * element.bytes, element.bounds.repeated(count, stride)};
}

Subtree LayoutBuilder::concatenate(std::vector<Subtree> parts) {
  std::size_t kept = 0;
  for (const Subtree& part : parts) {
    if (part.bytes == 0) continue;
    Subtree* const last = kept == 0 ? nullptr : &parts[kept - 1];
    if (last != nullptr && last->is_run() && part.is_run() && last->bounds.upper == part.bounds.lower) {
      *last = Subtree::run(last->bytes + part.bytes).shifted(last->bounds.lower);
    } else {
      parts[kept++] = part;
    }
  }
  parts.resize(kept);
  if (kept <= 1) return kept == 0 ? Subtree() : parts.front();
  Subtree whole = {parent_of(parts), 0, parts.front().bounds};
  whole.bytes = whole.node.element_bytes;
  for (const Subtree& part : parts) {
    whole.bounds = {std::min(whole.bounds.lower, part.bounds.lower),
                    std::max(whole.bounds.upper, part.bounds.upper)};
  }
  return whole;
}

TypeLayout LayoutBuilder::finish(const Subtree& element, std::int64_t extent) && {
  TypeLayout layout;
  layout.root =
      repeat(element, 2, extent).node;  // Repeating twice sets the stride, and a node holds no count.
  layout.table = std::move(table_);
  layout.table.shrink_to_fit();
  const auto add_bits = [&](const LayoutNode& node) {
    layout.alignment_bits |=
        node.packed_offset | node.element_bytes | static_cast<std::uint64_t>(node.displacement | node.stride);
  };
  add_bits(layout.root);
  std::ranges::for_each(layout.table, add_bits);
  return layout;
}

}  // namespace twinmem::mpi::detail

#include "exchange/field_writes.hpp"

#include <algorithm>
#include <functional>
#include <iterator>
#include <numeric>

namespace twinmem::mpi::detail {
namespace {

/// Returns the byte range of each of the field's arrays. Returns none if any array has gaps, which may hold
/// other data.
std::vector<Range> dense_arrays(const FieldLayout& field) {
  std::vector<Range> ranges;
  for (std::size_t patch = 0; patch < field.array_count(); ++patch) {
    const ArrayLayout array = field.array(patch);
    const std::size_t bytes =
        std::accumulate(array.extents.begin(), array.extents.end(), field.element_bytes, std::multiplies());
    if (bytes != array.span_bytes(field.element_bytes)) return {};
    if (bytes != 0) ranges.push_back({array.offset, array.offset + bytes});
  }
  std::ranges::sort(ranges, {}, &Range::begin);
  return ranges;
}

}  // namespace

WrittenBytes& FieldWrites::add_field() {
  if (!fields_) fields_ = std::make_shared<Fields>();
  WrittenBytes& field = *fields_->emplace_back(std::make_shared<WrittenBytes>());
  field.owner = fields_;
  return field;
}

FieldWrites::FieldWrites(std::span<const FieldLayout> layouts, std::span<const LaunchTable::Entry> packing,
                         std::span<const LaunchTable::Entry> unpacking, const IndexListCopies& index_lists) {
  // A block may need the lists after the plan has gone.
  const auto copies = std::make_shared<std::map<const std::uint32_t*, std::vector<std::uint32_t>>>();
  const auto copy_of = [&](const std::uint32_t* list) {
    const auto& [first, whole_list] = *std::prev(index_lists.upper_bound(list));
    return copies->try_emplace(first, whole_list.begin(), whole_list.end()).first->second.data() +
           (list - first);
  };
  for (const FieldLayout& layout : layouts) {
    WrittenBytes& field = add_field();
    field.arrays = dense_arrays(layout);
    field.row_lists = copies;
  }
  for (const std::span<const LaunchTable::Entry> entries : {packing, unpacking}) {
    for (const LaunchTable::Entry& entry : entries) {
      if (entry.box.to.base >= layouts.size() || entry.box.shape.bytes() == 0) continue;
      // A transpose has rows of one element, which are adjacent where they are written.
      const BoxCopy joined = simplified({entry.box.to, entry.box.to, entry.box.shape});
      Place to = joined.to;
      if (to.row_list != nullptr) to.row_list = copy_of(to.row_list);
      (*fields_)[to.base]->boxes.emplace_back(to, joined.shape);
    }
  }
}

FieldWrites::FieldWrites(std::span<const FieldLayout> layouts, std::size_t entries) {
  for (const FieldLayout& layout : layouts) {
    if (entries == layout.extents[0]) return;  // Every byte of every field may change.
    ArrayLayout left = layout.array(0);
    left.extents[0] = entries;
    WrittenBytes& field = add_field();
    if (entries != 0) field.boxes.emplace_back(Place{}, Shape{left.span_bytes(layout.element_bytes)});
  }
}

void FieldWrites::attach_to_arrays(std::span<const FieldLayout> layouts, std::span<Operand> arrays) const {
  if (!fields_) return;
  auto next = arrays.begin();
  for (std::size_t i = 0; i < fields_->size(); ++i) {
    const FieldLayout& field = layouts[i];
    for (std::size_t patch = 0; patch < field.array_count() && next != arrays.end(); ++patch)
      (next++)->written = {(*fields_)[i].get(), field.arrays.empty() ? 0 : field.arrays[patch].offset};
  }
}

}  // namespace twinmem::mpi::detail

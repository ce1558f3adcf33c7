#include "communication/box_table.hpp"

#include <algorithm>
#include <bit>

#include "base/box_operations.hpp"
#include "base/combine.hpp"

namespace twinmem::detail {
namespace {

bool continues_rows(const BoxCopy& box, const BoxCopy& next) {
  Place beyond = box.to;
  beyond.offset += box.shape.row_bytes;
  return next.to == beyond && next.shape.rows == box.shape.rows && next.shape.planes == box.shape.planes;
}

/// Returns the size of the words in which a device will probably move the boxes' rows.
std::size_t word_bytes(std::span<const BoxCopy> boxes) {
  std::size_t bits = 16;
  for (const BoxCopy& box : boxes) {
    bits |= box.shape.row_bytes | (box.combine == Combine::Replace ? 0 : scalar_bytes(box.scalar));
    for (const Place& place : {box.to, box.from})
      bits |= place.offset | place.row_stride | place.plane_stride;
  }
  return std::size_t{1} << std::countr_zero(bits);
}

/// Marks the boxes as coalesced, unless their joined rows would be too long.
void mark_as_coalesced(std::span<BoxCopy> boxes) {
  const std::size_t word = word_bytes(boxes);
  CoalescedRows coalesced;
  std::size_t row_words = 0;
  for (std::uint8_t* words = std::begin(coalesced.words); const BoxCopy& box : boxes) {
    row_words += box.shape.row_bytes / word;
    if (box.shape.row_bytes == 0 || row_words > CoalescedRows::most_words) return;
    *words++ = static_cast<std::uint8_t>(box.shape.row_bytes / word);
  }
  for (BoxCopy& box : boxes) {
    box.coalesced = coalesced;
    ++coalesced.position;
  }
}

}  // namespace

void find_coalesced_rows(std::span<BoxCopy> boxes) {
  while (!boxes.empty()) {
    std::size_t count = 1;
    while (count < std::min(boxes.size(), CoalescedRows::most_boxes) &&
           continues_rows(boxes[count - 1], boxes[count]))
      ++count;
    if (count > 1) mark_as_coalesced(boxes.first(count));
    boxes = boxes.subspan(count);
  }
}

void copy_on_host(const BoxTable& table, std::span<void* const> bases) {
  for (const BoxCopy& box : std::span(table.rotation.of(table.boxes), table.count)) copy_on_host(box, bases);
  if (table.completion) table.completion.write();
}

}  // namespace twinmem::detail

#include "base/box_operations.hpp"

#include <algorithm>
#include <cstring>

#include "base/combine.hpp"
#include "base/sizes.hpp"

namespace twinmem::detail {
namespace {

// A constant size lets the compiler copy the short rows of an x face without a call each.
template <std::size_t RowBytes>
void copy_rows(const BoxCopy& box, std::byte* to, const std::byte* from) {
  const std::size_t row_bytes = RowBytes == 0 ? box.shape.row_bytes : RowBytes;
  for (std::size_t plane = 0; plane < box.shape.planes; ++plane) {
    for (std::size_t row = 0; row < box.shape.rows; ++row) {
      const std::size_t to_row = box.to.row_list == nullptr ? row : box.to.row_list[row];
      const std::size_t from_row = box.from.row_list == nullptr ? row : box.from.row_list[row];
      std::memcpy(
          to + (box.to.offset + (plane * box.to.plane_stride) + (to_row * box.to.row_stride)),
          from + (box.from.offset + (plane * box.from.plane_stride) + (from_row * box.from.row_stride)),
          row_bytes);
    }
  }
}

void copy_any_rows(const BoxCopy& box, std::byte* to, const std::byte* from) {
  switch (box.shape.row_bytes) {
    case 4:
      return copy_rows<4>(box, to, from);
    case 8:
      return copy_rows<8>(box, to, from);
    case 16:
      return copy_rows<16>(box, to, from);
    default:
      return copy_rows<0>(box, to, from);
  }
}

/// Copies a few rows of all planes at a time, so that the lines which it reads stay in the cache.
void transpose(const BoxCopy& box, std::byte* to, const std::byte* from) {
  constexpr std::size_t rows_at_once = 16;
  BoxCopy part = box;
  for (std::size_t row = 0; row < box.shape.rows; row += rows_at_once) {
    part.shape.rows = std::min(rows_at_once, box.shape.rows - row);
    copy_any_rows(part, to + (row * box.to.row_stride), from + (row * box.from.row_stride));
  }
}

}  // namespace

BoxCopy simplified(BoxCopy box) {
  if (box.to.row_list != nullptr || box.from.row_list != nullptr) return box;
  Shape& shape = box.shape;
  for (int pass = 0; pass < 2; ++pass) {
    const bool adjacent = box.to.row_stride == shape.row_bytes && box.from.row_stride == shape.row_bytes;
    if (shape.rows != 1 && !adjacent) break;
    shape = {shape.row_bytes * shape.rows, shape.planes, 1};
    box.to.row_stride = box.to.plane_stride;
    box.from.row_stride = box.from.plane_stride;
  }
  if (box.to.plane_stride == box.to.row_stride * shape.rows &&
      box.from.plane_stride == box.from.row_stride * shape.rows) {
    shape = {shape.row_bytes, shape.rows * shape.planes, 1};
  }
  for (Place* place : {&box.to, &box.from}) {
    if (shape.rows == 1) place->row_stride = shape.row_bytes;
    if (shape.planes == 1) place->plane_stride = place->row_stride * shape.rows;
  }
  return box;
}

std::vector<StridedAxis> joined_axes(std::size_t element_bytes, std::span<const StridedAxis> axes) {
  std::vector<StridedAxis> joined;
  joined.reserve(axes.size() + 1);
  joined.push_back({element_bytes, 1, 1});
  for (const StridedAxis& axis : axes) {
    StridedAxis& last = joined.back();
    if (!runs_backwards(last.to) && axis.to == checked_product(last.count, last.to) &&
        axis.from == checked_product(last.count, last.from)) {
      last.count = checked_product(last.count, axis.count);
    } else if (axis.count != 1) {
      joined.push_back(axis);
    }
  }
  return joined;
}

std::vector<BoxCopy> split_box(const BoxCopy& box, std::size_t most_bytes) {
  const Shape& whole = box.shape;
  if (whole.bytes() == 0) return {};
  const bool listed = box.to.row_list != nullptr || box.from.row_list != nullptr;
  Shape most = {std::min(whole.row_bytes, most_bytes), 1, listed ? whole.planes : 1};
  most.rows = std::clamp<std::size_t>(most_bytes / most.bytes(), 1, whole.rows);
  if (!listed) most.planes = std::min(whole.planes, most_bytes / most.bytes());
  std::vector<BoxCopy> parts;
  for (std::size_t plane = 0; plane < whole.planes; plane += most.planes) {
    for (std::size_t row = 0; row < whole.rows; row += most.rows) {
      for (std::size_t byte = 0; byte < whole.row_bytes; byte += most.row_bytes) {
        BoxCopy& part = parts.emplace_back(box);
        part.shape = {std::min(most.row_bytes, whole.row_bytes - byte), std::min(most.rows, whole.rows - row),
                      std::min(most.planes, whole.planes - plane)};
        for (Place* place : {&part.to, &part.from}) {
          place->offset += (plane * place->plane_stride) + byte;
          if (place->row_list != nullptr) {
            place->row_list += row;
          } else {
            place->offset += row * place->row_stride;
          }
        }
      }
    }
  }
  return parts;
}

void copy_on_host(const BoxCopy& box, std::span<void* const> bases) {
  if (box.combine != Combine::Replace) {
    combine_share<std::size_t>(box, bases[box.to.base], bases[box.from.base], 0, 1);
    return;
  }
  auto* const to = static_cast<std::byte*>(bases[box.to.base]);
  const auto* const from = static_cast<const std::byte*>(bases[box.from.base]);
  is_transpose(box) ? transpose(box, to, from) : copy_any_rows(box, to, from);
}

std::vector<Range> rows_of(const BoxCopy& copy) {
  const BoxCopy box = simplified(copy);
  std::vector<Range> rows;
  for (std::size_t row = 0; row < box.shape.rows * box.shape.planes; ++row) {
    const std::size_t begin = box.to.offset + (row / box.shape.rows * box.to.plane_stride) +
                              (row % box.shape.rows * box.to.row_stride);
    rows.push_back({begin, begin + box.shape.row_bytes});
  }
  return rows;
}

void fill_on_host(void* to, std::size_t bytes, std::span<const std::byte> pattern) {
  auto* const first = static_cast<std::byte*>(to);
  std::memmove(first, pattern.data(), pattern.size());
  // The source doubles until it is as large as stays in cache.
  constexpr std::size_t largest_source = 16384;
  std::size_t source = pattern.size();
  for (std::size_t done = source; done < bytes;) {
    const std::size_t step = std::min(source, bytes - done);
    std::memcpy(first + done, first, step);
    done += step;
    if (source < largest_source) source = done;
  }
}

}  // namespace twinmem::detail

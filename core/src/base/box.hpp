// These types describe strided copies. They are plain data, because kernels read tables of them.
#pragma once

#include <cstddef>
#include <cstdint>

#include <twinmem/export.hpp>
#include <twinmem/scalar.hpp>

namespace twinmem::detail {

struct Shape {
  std::size_t row_bytes = 0;
  std::size_t rows = 1;
  std::size_t planes = 1;

  constexpr std::size_t bytes() const { return row_bytes * rows * planes; }
  bool operator==(const Shape&) const = default;
};

/// Says where a box lies, relative to one of the base addresses given at launch. Sums of offsets and strides
/// wrap around, so a stride may be the negative of a size.
struct Place {
  std::size_t offset = 0;
  std::size_t row_stride = 0;
  std::size_t plane_stride = 0;
  std::uint32_t base = 0;
  const std::uint32_t* row_list = nullptr;  ///< It lists the rows, unless they are the first ones in order.

  bool operator==(const Place&) const = default;
};

constexpr bool runs_backwards(std::size_t stride) { return static_cast<std::ptrdiff_t>(stride) < 0; }

/// Says what becomes of a number in `to`. `Reflect` and `Fill` replace it, using the box's `Operands`.
enum class Combine : std::uint8_t { Replace, Sum, Min, Max, Reflect, Fill };

/// `Reflect` subtracts the number from each of these operands in turn. `Fill` writes the first, and reads
/// nothing.
struct Operands {
  static constexpr std::size_t most = 3;

  double values[most] = {};
};

/// Describes boxes that follow each other in a table, and whose short rows join where they are written. A
/// device writes such rows together, which takes fewer requests to its cache than writing each part alone.
/// Each box still describes all of its own work.
struct CoalescedRows {
  static constexpr std::size_t most_boxes = 4;
  static constexpr std::size_t most_words = 16;  ///< A joined row has at most this many words.

  std::uint8_t position = 0;  ///< This is the position of this box among them.
  /// These are the words in a row of each box. They are all 0 for a box on its own.
  std::uint8_t words[most_boxes] = {};
};

struct BoxCopy {
  Place to;
  Place from;
  Shape shape;
  Combine combine = Combine::Replace;
  Scalar scalar = Scalar::Opaque;  ///< It matters only if the box combines values.
  std::uint8_t operand_count = 0;
  CoalescedRows coalesced = {};
  Operands operands = {};
};

/// Returns true if a box of this shape is best transposed in square tiles: its rows are single words, and it
/// is neither thin nor small.
constexpr bool suits_tiles(const Shape& shape) {
  return (shape.row_bytes == 4 || shape.row_bytes == 8 || shape.row_bytes == 16) && shape.rows >= 8 &&
         shape.planes >= 8 && shape.rows * shape.planes >= 256;
}

/// Returns true if the box writes along its rows and reads along its planes, and suits tiles.
constexpr bool is_transpose(const BoxCopy& box) {
  return box.combine == Combine::Replace && box.to.row_list == nullptr && box.from.row_list == nullptr &&
         box.to.row_stride == box.shape.row_bytes && box.from.plane_stride == box.shape.row_bytes &&
         suits_tiles(box.shape);
}

struct Copy {
  void* to;
  const void* from;
  std::size_t bytes;
};

/// A kernel's arguments have room for this many copies.
inline constexpr std::size_t max_copies_per_launch = 200;

constexpr Place dense(const Shape& shape, std::size_t offset, std::uint32_t base) {
  return {offset, shape.row_bytes, shape.row_bytes * shape.rows, base, nullptr};
}

/// Returns the offset after the last byte of a box that is not empty, and does not run backwards.
constexpr std::size_t end_of(const Place& place, const Shape& shape) {
  return place.offset + ((shape.planes - 1) * place.plane_stride) + ((shape.rows - 1) * place.row_stride) +
         shape.row_bytes;
}

/// Describes one axis of a strided copy.
struct StridedAxis {
  std::size_t count = 1;
  std::size_t to = 0;  ///< `to` and `from` are the strides in bytes.
  std::size_t from = 0;
};

}  // namespace twinmem::detail

#pragma once

#include "base/combine.hpp"
#include "communication/box_table.hpp"

namespace twinmem::detail {

/// Names one term of a reduction, which is a row of a message.
struct Source {
  static constexpr std::uint32_t own = ~std::uint32_t{0};  ///< As `box`, it names the target's own value.

  std::uint32_t box;
  std::uint32_t row;
};

/// Folds rows of several messages into rows of one array, each target's terms in the order given. The boxes
/// share their `to`, the size of a row, the planes and the arithmetic.
struct RowReduction {
  const BoxCopy* boxes;
  const std::uint32_t* targets;
  const std::uint32_t* starts;  ///< These index `sources`, and there is one more than there are targets.
  const Source* sources;
  std::size_t target_count;
  BufferRotation rotation = {};
};

/// Reduces the values numbered `first`, `first + step` and so on.
TWINMEM_PORTABLE inline void reduce_share(const RowReduction& reduction, void* const* bases,
                                          std::size_t first, std::size_t step) {
  const BoxCopy* const boxes = reduction.rotation.of(reduction.boxes);
  const BoxCopy& model = boxes[0];
  with_scalar(model.scalar, [&](auto zero) {
    using T = decltype(zero);
    const std::size_t width = model.shape.row_bytes / sizeof(T);
    for (std::size_t i = first; i < width * reduction.target_count * model.shape.planes; i += step) {
      const std::size_t target = i / width % reduction.target_count;
      const std::size_t plane = i / width / reduction.target_count;
      T& result = value_at<T>(bases[model.to.base], model.to, plane, reduction.targets[target], i % width);
      T total = zero;
      for (std::uint32_t term = reduction.starts[target]; term < reduction.starts[target + 1]; ++term) {
        const Source source = reduction.sources[term];
        T value = result;
        if (source.box != Source::own) {
          const Place& from = boxes[source.box].from;
          value = value_at<T>(bases[from.base], from, plane, source.row, i % width);
        }
        total = term == reduction.starts[target] ? value : combined(model.combine, total, value);
      }
      result = total;
    }
  });
}

inline void reduce_on_host(const RowReduction& reduction, std::span<void* const> bases) {
  reduce_share(reduction, bases.data(), 0, 1);
}

}  // namespace twinmem::detail

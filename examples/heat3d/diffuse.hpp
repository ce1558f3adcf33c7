#pragma once

#include "common/parallel.hpp"

namespace heat3d {

inline constexpr double diffusion_number = 0.125;  // time step / spacing²

/// One time step of the cells in `box`, as a kernel.
inline void diffuse(const twinmem::Box& box, const double* u, double* next, twinmem::Stream stream) {
  const std::size_t row = box.extents[0];
  const std::size_t plane = row * box.extents[1];
  const std::size_t first = (box.first[2] * plane) + (box.first[1] * row) + box.first[0];
  const std::size_t width = box.count[0];
  const std::size_t height = box.count[1];
  example::parallel_for(width * height * box.count[2], stream, [=] TWINMEM_PORTABLE(std::size_t n) {
    const std::size_t i = first + (n / width / height * plane) + (n / width % height * row) + (n % width);
    const double around = u[i - 1] + u[i + 1] + u[i - row] + u[i + row] + u[i - plane] + u[i + plane];
    next[i] = u[i] + (diffusion_number * (around - (6 * u[i])));
  });
}

}  // namespace heat3d

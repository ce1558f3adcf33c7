// gfortran makes no GPU code, so the kernel is heat3d's, called with device addresses.
#include <exception>

#include "heat3d/diffuse.hpp"

/// Steps the cells of a field with one ghost layer. Returns 0 if the kernel was launched.
extern "C" int diffuse_cells(const int* cells, const double* u, double* next, CUstream_st* stream) try {
  heat3d::diffuse({{cells[0] + 2, cells[1] + 2, cells[2] + 2}, {1, 1, 1}, {cells[0], cells[1], cells[2]}}, u,
                  next, stream);
  return 0;
} catch (const std::exception&) {
  return 1;
}

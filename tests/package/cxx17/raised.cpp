// CMake compiles this file as C++20, since its target links twinmem::twinmem.
#include <twinmem/typed.hpp>

bool is_in_registry(const double* ptr);

bool is_in_registry(const double* ptr) { return twinmem::device_ptr(ptr) != nullptr; }

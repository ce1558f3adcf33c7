# Only the headers include Kokkos, so the library is compiled without Kokkos.
twinmem_library(twinmem_kokkos kokkos src/hook.cpp src/spaces.cpp)
target_link_libraries(twinmem_kokkos
  PUBLIC twinmem
  INTERFACE Kokkos::kokkos
  PRIVATE $<BUILD_INTERFACE:twinmem_internals> fmt::fmt)
set_target_properties(twinmem_kokkos PROPERTIES UNITY_BUILD ON)

# A parent project may have its own target for any of these, which twinmem then uses in place of an installed one.
find_package(Threads REQUIRED)

if(NOT TARGET fmt::fmt AND TARGET fmt::fmt-header-only)
  add_library(fmt::fmt INTERFACE IMPORTED)
  target_link_libraries(fmt::fmt INTERFACE fmt::fmt-header-only)
elseif(NOT TARGET fmt::fmt)
  find_package(fmt REQUIRED)
endif()
# A static fmt that the parent builds becomes part of twinmem's shared libraries.
get_target_property(fmt_target fmt::fmt ALIASED_TARGET)
if(fmt_target AND TWINMEM_SHARED)
  set_target_properties(${fmt_target} PROPERTIES POSITION_INDEPENDENT_CODE ON)
endif()

if(NOT TARGET nlohmann_json::nlohmann_json)
  find_package(nlohmann_json 3.9 REQUIRED)
endif()

# Debian's and Ubuntu's GCC bring libbacktrace in the compiler's own folders, which Clang links from too.
find_library(TWINMEM_BACKTRACE_LIBRARY backtrace HINTS ${CMAKE_CXX_IMPLICIT_LINK_DIRECTORIES} REQUIRED)
cmake_path(GET TWINMEM_BACKTRACE_LIBRARY PARENT_PATH backtrace_folder)
find_file(TWINMEM_BACKTRACE_HEADER backtrace.h HINTS ${backtrace_folder}/include ${backtrace_folder}/../include REQUIRED)
# The header is copied, since its folder may hold another compiler's stddef.h.
configure_file(${TWINMEM_BACKTRACE_HEADER} ${PROJECT_BINARY_DIR}/backtrace/backtrace.h COPYONLY)

# The profile's plots use Chart.js 3. Without it, the page has only its tables.
find_file(TWINMEM_CHART_JS NAMES chart.min.js
  PATHS ${CMAKE_PREFIX_PATH} /usr/local /usr PATH_SUFFIXES share/javascript/chart.js NO_CMAKE_FIND_ROOT_PATH
  DOC "Chart.js 3 as one script, for the plots of TWINMEM_PROFILE; OFF leaves them out")
set(twinmem_chart_js "")
if(TWINMEM_CHART_JS)
  file(STRINGS ${TWINMEM_CHART_JS} chart_js_is_version_3 LIMIT_INPUT 512 REGEX "Chart\\.js v3\\.")
endif()
if(chart_js_is_version_3)
  set(twinmem_chart_js ${TWINMEM_CHART_JS})
else()
  message(STATUS "twinmem: no plots in the profile, since they need Chart.js 3 (libjs-chart.js); set TWINMEM_CHART_JS")
endif()

if(TWINMEM_ENABLE_CUDA)
  enable_language(CUDA)
  find_package(CUDAToolkit 12 REQUIRED)
endif()
include(${CMAKE_CURRENT_LIST_DIR}/twinmem-cuda20.cmake)

if(TWINMEM_ENABLE_MPI AND NOT TARGET MPI::MPI_CXX)
  find_package(MPI REQUIRED COMPONENTS CXX)
endif()
set(twinmem_fortran_has_mpi OFF)
if(TWINMEM_ENABLE_MPI AND TWINMEM_ENABLE_FORTRAN)
  if(NOT TARGET MPI::MPI_Fortran)
    find_package(MPI QUIET COMPONENTS Fortran)
  endif()
  if(MPI_Fortran_FOUND AND MPI_Fortran_HAVE_F08_MODULE)
    set(twinmem_fortran_has_mpi ON)
    # FindMPI would give MPICH's Fortran flags to a target's C++ files too.
    set_property(TARGET MPI::MPI_Fortran PROPERTY INTERFACE_COMPILE_OPTIONS
      "$<$<COMPILE_LANGUAGE:Fortran>:${MPI_Fortran_COMPILE_OPTIONS}>")
  elseif(TARGET MPI::MPI_Fortran AND NOT DEFINED MPI_Fortran_FOUND)
    set(twinmem_fortran_has_mpi ON)
  else()
    message(STATUS "twinmem: no halo plans in Fortran, since they need MPI's mpi_f08 module")
  endif()
endif()

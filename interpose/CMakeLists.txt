# twinmem_interpose holds the entry points of the intercepted calls. Users link it as twinmem::interpose, and twinmem-run
# preloads it. At the first call, it loads the handlers from its own folder: twinmem_cuda_handlers, or twinmem_mpi.

# twinmem-run finds the libraries by this path from its own folder. A wheel has them all in one folder.
if(SKBUILD)
  set(bin_to_libraries .)
else()
  file(RELATIVE_PATH bin_to_libraries ${CMAKE_INSTALL_FULL_BINDIR} ${CMAKE_INSTALL_FULL_LIBDIR})
endif()
cmake_path(SET library_folder NORMALIZE ${PROJECT_BINARY_DIR}/bin/${bin_to_libraries})

file(GLOB cuda_handlers CONFIGURE_DEPENDS cuda/handlers/*.cpp)
add_library(twinmem_cuda_handlers SHARED ${cuda_handlers})
twinmem_target(twinmem_cuda_handlers)
twinmem_shared_library(twinmem_cuda_handlers)
target_include_directories(twinmem_cuda_handlers PRIVATE .)
target_link_libraries(twinmem_cuda_handlers PRIVATE twinmem twinmem_internals)
set_target_properties(twinmem_cuda_handlers PROPERTIES UNITY_BUILD ON LIBRARY_OUTPUT_DIRECTORY ${library_folder})
install(TARGETS twinmem_cuda_handlers LIBRARY DESTINATION ${CMAKE_INSTALL_LIBDIR} NAMELINK_SKIP)

file(GLOB cuda_entries CONFIGURE_DEPENDS cuda/entries/*.cpp)
twinmem_library(twinmem_interpose interpose common/dlsym.cpp common/loading.cpp ${cuda_entries})
# A program's references to `dlsym` name a version of the C library's, which only a definition with no version can replace.
set_target_properties(twinmem_interpose PROPERTIES
  TWINMEM_EXPORTS ${CMAKE_CURRENT_SOURCE_DIR}/exports.map LIBRARY_OUTPUT_DIRECTORY ${library_folder})
target_include_directories(twinmem_interpose PRIVATE . ../core/include ../core/src)
target_compile_definitions(twinmem_interpose PRIVATE
  TWINMEM_CUDA_HANDLERS_SONAME="$<TARGET_SONAME_FILE_NAME:twinmem_cuda_handlers>")
target_compile_options(twinmem_interpose PRIVATE -fno-exceptions -fasynchronous-unwind-tables)
set_source_files_properties(common/dlsym.cpp PROPERTIES COMPILE_OPTIONS "-fno-sanitize=all;-fno-lto")
# The first flag drops the C++ library, and the MPI that a compiler wrapper such as mpicxx adds to every link.
target_link_options(twinmem_interpose PRIVATE LINKER:--as-needed LINKER:-z,nodelete)
target_link_libraries(twinmem_interpose PRIVATE ${CMAKE_DL_LIBS} INTERFACE twinmem)
add_dependencies(twinmem_interpose twinmem_cuda_handlers)
twinmem_link_first(twinmem_interpose twinmem_interpose)

if(TWINMEM_ENABLE_MPI)
  file(GLOB mpi_handlers CONFIGURE_DEPENDS mpi/handlers/*.cpp)
  target_sources(twinmem_mpi PRIVATE ${mpi_handlers})
  target_include_directories(twinmem_mpi PRIVATE .)
  set_source_files_properties(${mpi_handlers} TARGET_DIRECTORY twinmem_mpi PROPERTIES UNITY_GROUP handlers)
  set_target_properties(twinmem_mpi PROPERTIES LIBRARY_OUTPUT_DIRECTORY ${library_folder})

  # The entry points link no MPI.
  file(GLOB mpi_entries CONFIGURE_DEPENDS mpi/entries/*.cpp)
  target_sources(twinmem_interpose PRIVATE ${mpi_entries})
  target_include_directories(twinmem_interpose PRIVATE ../mpi/src)
  target_include_directories(twinmem_interpose SYSTEM PRIVATE $<TARGET_PROPERTY:MPI::MPI_CXX,INTERFACE_INCLUDE_DIRECTORIES>)
  target_compile_definitions(twinmem_interpose PRIVATE
    MPICH_SKIP_MPICXX OMPI_SKIP_MPICXX TWINMEM_MPI_SONAME="$<TARGET_SONAME_FILE_NAME:twinmem_mpi>")
  add_dependencies(twinmem_interpose twinmem_mpi)
endif()

add_executable(twinmem_run run/launcher.cpp)
twinmem_target(twinmem_run)
target_link_libraries(twinmem_run PRIVATE twinmem_internals)
target_compile_definitions(twinmem_run PRIVATE PRELOAD_FROM_PROGRAM="${bin_to_libraries}/$<TARGET_FILE_NAME:twinmem_interpose>")
set_target_properties(twinmem_run PROPERTIES OUTPUT_NAME twinmem-run RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/bin)
add_dependencies(twinmem_run twinmem_interpose)
install(TARGETS twinmem_run)

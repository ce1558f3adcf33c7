# Users see twinmem::interpose, which is the target twinmem_wrap, and twinmem-run, which is twinmem_run. Behind them,
# twinmem_interpose and twinmem_preload serve CUDA's calls, and twinmem_mpi_entries serves MPI's.
include(Interposer.cmake)
twinmem_preload_folder(preload_folder ${PROJECT_BINARY_DIR})

if(TWINMEM_ENABLE_CUDA)
  # The interposer uses only the CUDA runtime's header, because its calls go to the program's own runtime.
  set(twinmem_cuda_headers ${CUDAToolkit_INCLUDE_DIRS})
  twinmem_library(twinmem_interpose interpose_handlers ${twinmem_handler_sources})
  target_include_directories(twinmem_interpose SYSTEM PRIVATE ${twinmem_cuda_headers})
  target_link_libraries(twinmem_interpose PUBLIC twinmem PRIVATE $<BUILD_INTERFACE:twinmem_internals>)
  twinmem_cuda_interposer(twinmem twinmem_interpose ${PROJECT_BINARY_DIR})
  install(TARGETS twinmem_preload LIBRARY DESTINATION ${CMAKE_INSTALL_LIBDIR})
  list(APPEND preloads twinmem_preload)
  list(APPEND preload_dependencies twinmem_interpose)
else()
  add_library(twinmem_wrap INTERFACE)
endif()

if(TWINMEM_ENABLE_MPI)
  # The entry points link no MPI. They load twinmem_mpi, which holds the handlers, from their own folder.
  file(GLOB handlers CONFIGURE_DEPENDS mpi/handlers/*.cpp)
  target_sources(twinmem_mpi PRIVATE ${handlers})
  target_include_directories(twinmem_mpi PRIVATE .)
  set_source_files_properties(${handlers} TARGET_DIRECTORY twinmem_mpi PROPERTIES UNITY_GROUP handlers)

  file(GLOB entries CONFIGURE_DEPENDS mpi/entries/*.cpp)
  twinmem_library(twinmem_mpi_entries interpose_mpi ${entries})
  target_include_directories(twinmem_mpi_entries PRIVATE . ../mpi/src)
  target_link_libraries(twinmem_mpi_entries PRIVATE twinmem $<BUILD_INTERFACE:twinmem_internals>)
  target_include_directories(twinmem_mpi_entries SYSTEM PRIVATE $<TARGET_PROPERTY:MPI::MPI_CXX,INTERFACE_INCLUDE_DIRECTORIES>)
  target_compile_definitions(twinmem_mpi_entries PRIVATE
    MPICH_SKIP_MPICXX OMPI_SKIP_MPICXX TWINMEM_MPI_SONAME="$<TARGET_SONAME_FILE_NAME:twinmem_mpi>")
  # A compiler wrapper, such as mpicxx or Cray's CC, adds MPI to every link.
  target_link_options(twinmem_mpi_entries PRIVATE LINKER:--as-needed)
  add_dependencies(twinmem_mpi_entries twinmem_mpi)
  set_target_properties(twinmem_mpi_entries PROPERTIES UNITY_BUILD ON)
  set_target_properties(twinmem_mpi twinmem_mpi_entries PROPERTIES LIBRARY_OUTPUT_DIRECTORY ${preload_folder})

  target_link_libraries(twinmem_wrap INTERFACE twinmem_mpi_entries)
  # Whatever links the entry points gets them before MPI.
  twinmem_link_first(twinmem_mpi_entries twinmem_mpi_entries)
  list(APPEND preloads twinmem_mpi_entries)
endif()

add_library(twinmem::interpose ALIAS twinmem_wrap)
set_target_properties(twinmem_wrap PROPERTIES EXPORT_NAME interpose)
install(TARGETS twinmem_wrap EXPORT twinmem_interpose)
install(EXPORT twinmem_interpose NAMESPACE twinmem:: FILE interpose-targets.cmake DESTINATION ${CMAKE_INSTALL_LIBDIR}/cmake/twinmem)

twinmem_launcher(twinmem_run ${PROJECT_BINARY_DIR} ${preloads})
install(TARGETS twinmem_run)
set(twinmem_run_libraries ${preloads} ${preload_dependencies} PARENT_SCOPE)

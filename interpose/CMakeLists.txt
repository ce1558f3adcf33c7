# The interposer uses only the CUDA runtime's header, because its calls go to the program's own runtime.
include(Interposer.cmake)
set(twinmem_cuda_headers ${CUDAToolkit_INCLUDE_DIRS})

twinmem_library(twinmem_interpose interpose_handlers ${twinmem_handler_sources})
target_include_directories(twinmem_interpose SYSTEM PRIVATE ${twinmem_cuda_headers})
target_link_libraries(twinmem_interpose PUBLIC twinmem PRIVATE $<BUILD_INTERFACE:twinmem_internals>)

twinmem_interposer(twinmem twinmem_interpose ${PROJECT_BINARY_DIR})
add_library(twinmem::interpose ALIAS twinmem_wrap)
set_target_properties(twinmem_wrap PROPERTIES EXPORT_NAME interpose)
install(TARGETS twinmem_wrap EXPORT twinmem_interpose_handlers)
install(TARGETS twinmem_preload twinmem_run LIBRARY DESTINATION ${CMAKE_INSTALL_LIBDIR})

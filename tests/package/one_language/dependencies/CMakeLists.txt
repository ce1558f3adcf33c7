find_package(twinmem 1.0 REQUIRED)
add_library(dependencies INTERFACE)
target_link_libraries(dependencies INTERFACE twinmem::${LIBRARY})

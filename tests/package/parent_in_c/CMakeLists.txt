# A project with no C++ compiler of its own, which adds twinmem as a subdirectory. It is only configured.
cmake_minimum_required(VERSION 3.22)
project(parent_in_c C)
add_subdirectory(${SOURCE} twinmem)
add_executable(mirror ${SOURCE}/examples/quickstart/mirror.c)
target_link_libraries(mirror PRIVATE twinmem::twinmem)

# A project that enables only one language, which is not C++, builds the quickstart's program for it.
cmake_minimum_required(VERSION 3.22)
project(one_language ${LANGUAGE})
find_package(twinmem 1.0 REQUIRED)
add_executable(mirror ${SOURCE})
target_link_libraries(mirror PRIVATE twinmem::${LIBRARY})

# Part of libtwinmem. It finds the runtime that a program has linked, and links none itself.
twinmem_binding(twinmem include calls_from_c.cpp openacc.cpp openmp.cpp table.cpp)
target_include_directories(twinmem_directives PRIVATE ../c/src)

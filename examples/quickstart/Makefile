# The programs without CMake. PKG_CONFIG_PATH names twinmem's lib/pkgconfig.
FC = gfortran
NVCC = nvcc

mirror_c: mirror.c
	$(CC) -std=c99 $< -o $@ $(shell pkg-config --cflags --libs twinmem)

mirror_fortran: mirror.f90
	$(FC) $< -o $@ $(shell pkg-config --cflags --libs twinmem-fortran)

mirror_cuda: mirror.cpp
	$(NVCC) -std=c++20 -x cu $< -o $@ $(shell pkg-config --cflags --libs twinmem)

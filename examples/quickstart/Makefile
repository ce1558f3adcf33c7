# The C and Fortran programs without CMake. PKG_CONFIG_PATH names twinmem's lib/pkgconfig.
FC = gfortran

mirror_c: mirror.c
	$(CC) -std=c99 $< -o $@ $(shell pkg-config --cflags --libs twinmem)

mirror_fortran: mirror.f90
	$(FC) $< -o $@ $(shell pkg-config --cflags --libs twinmem-fortran)

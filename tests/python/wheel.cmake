# A wheel without CUDA installs, and works with nothing left of its build. It has MPI if MPIEXEC is given.
set(has_mpi OFF)
if(MPIEXEC)
  set(has_mpi ON)
endif()
set(work ${CMAKE_CURRENT_BINARY_DIR}/wheel-mpi-${has_mpi})
set(build ${work}-build)
file(REMOVE_RECURSE ${work} ${build})
set(ENV{CCACHE_BASEDIR} ${build})
set(ENV{CXX} ${COMPILER})
set(ENV{CMAKE_CXX_COMPILER_LAUNCHER} ${LAUNCHER})
execute_process(COMMAND ${PYTHON} -m pip install --quiet --no-deps --no-build-isolation --target ${work} ${SOURCE}
    --config-settings=cmake.define.TWINMEM_ENABLE_CUDA=OFF --config-settings=cmake.define.TWINMEM_ENABLE_MPI=${has_mpi}
    --config-settings=cmake.build-type=${BUILD_TYPE} --config-settings=cmake.define.TWINMEM_WERROR=${WERROR}
    --config-settings=build-dir=${build}
  COMMAND_ERROR_IS_FATAL ANY)
file(REMOVE_RECURSE ${build})
set(ENV{PYTHONPATH} ${work})
if(has_mpi)
  execute_process(COMMAND ${MPIEXEC} -n 2 ${work}/bin/twinmem-run ${PYTHON} -B -m mpi4py ${SOURCE}/tests/mpi_calls/with_mpi4py.py
    COMMAND_ERROR_IS_FATAL ANY)
  return()
endif()

# The launcher needs no CUDA toolkit. The program runs on the double of the driver.
if(CUDA_PROGRAM)
  execute_process(COMMAND ${CMAKE_COMMAND} -E env TWINMEM_REPORT=on ${work}/bin/twinmem-run ${CUDA_PROGRAM}
    ERROR_VARIABLE report COMMAND_ERROR_IS_FATAL ANY)
  if(NOT report MATCHES "device allocations +10 +7 ")
    message(FATAL_ERROR "twinmem-run gave: ${report}")
  endif()
endif()
execute_process(COMMAND ${PYTHON} -B -m pytest --quiet ${SOURCE}/tests/python/test_arrays.py COMMAND_ERROR_IS_FATAL ANY)
execute_process(COMMAND ${PYTHON} -c "import twinmem.mpi" ERROR_VARIABLE error)
if(NOT error MATCHES "built without MPI")
  message(FATAL_ERROR "Importing twinmem.mpi gave: ${error}")
endif()

# A wheel with neither CUDA nor MPI installs, and passes the tests of arrays with nothing left of its build.
set(work ${CMAKE_CURRENT_BINARY_DIR}/wheel)
set(build ${work}-build)
file(REMOVE_RECURSE ${work} ${build})
set(ENV{CCACHE_BASEDIR} ${build})
set(ENV{CXX} ${COMPILER})
set(ENV{CMAKE_CXX_COMPILER_LAUNCHER} ${LAUNCHER})
execute_process(COMMAND ${PYTHON} -m pip install --quiet --no-deps --no-build-isolation --target ${work} ${SOURCE}
    --config-settings=cmake.define.TWINMEM_ENABLE_CUDA=OFF --config-settings=cmake.define.TWINMEM_ENABLE_MPI=OFF
    --config-settings=cmake.build-type=${BUILD_TYPE} --config-settings=cmake.define.TWINMEM_WERROR=${WERROR}
    --config-settings=build-dir=${build}
  COMMAND_ERROR_IS_FATAL ANY)
file(REMOVE_RECURSE ${build})
set(ENV{PYTHONPATH} ${work})
execute_process(COMMAND ${PYTHON} -B -m pytest --quiet ${SOURCE}/tests/python/test_arrays.py COMMAND_ERROR_IS_FATAL ANY)
execute_process(COMMAND ${PYTHON} -c "import twinmem.mpi" ERROR_VARIABLE error)
if(NOT error MATCHES "built without MPI")
  message(FATAL_ERROR "Importing twinmem.mpi gave: ${error}")
endif()

execute_process(COMMAND ${Python_EXECUTABLE} -c "import mpi4py, numpy, PIL, pytest, scikit_build_core"
  RESULT_VARIABLE missing ERROR_QUIET)
if(missing)
  message(STATUS "twinmem: no Python tests, since they need the packages in dev-scripts/requirements.txt")
  return()
endif()

# JAX would take most of a GPU.
set(environment PYTHONPATH=${PROJECT_BINARY_DIR}/bindings/python PYTHONDONTWRITEBYTECODE=1 XLA_PYTHON_CLIENT_PREALLOCATE=false)
set(pytest ${Python_EXECUTABLE} -m pytest --quiet)
set(here ${CMAKE_CURRENT_SOURCE_DIR})
set(on_ranks elements halos migration patches redistribution reductions)
list(TRANSFORM on_ranks REPLACE .+ ${here}/test_\\0.py)
list(TRANSFORM on_ranks PREPEND --ignore= OUTPUT_VARIABLE not_on_ranks)
foreach(backend IN LISTS backends_to_test)
  set(settings BACKEND ${backend} LABELS python $<$<STREQUAL:${backend},cuda>:gpu> ENVIRONMENT ${environment})
  twinmem_test(python.${backend} ${settings} COMMAND ${pytest} ${here} ${not_on_ranks} --ignore ${here}/test_mpi_enumerators.py)
  twinmem_test(compat.v1_1_python.${backend} ${settings} COMMAND ${Python_EXECUTABLE} ${here}/../compat/v1_1_python.py)
  if(TWINMEM_ENABLE_MPI)
    foreach(program v1_1_python_mpi v2_python_mpi)
      twinmem_mpi_test(compat.${program}.${backend} RANKS 2 ${settings}
        COMMAND ${Python_EXECUTABLE} -m mpi4py ${here}/../compat/${program}.py)
    endforeach()
    foreach(ranks 1 3)
      twinmem_mpi_test(python.halos.${backend}.${ranks} RANKS ${ranks} ${settings} COMMAND ${pytest} -x ${on_ranks})
    endforeach()
    twinmem_mpi_test(example.heat_python.${backend} RANKS 4 ${settings}
      COMMAND ${Python_EXECUTABLE} -m mpi4py ${PROJECT_SOURCE_DIR}/examples/heat_python/main.py --size 45 --steps 50)
  endif()
endforeach()

if(TWINMEM_ENABLE_MPI)
  twinmem_label_repeats(python.halos.cpu.3)
  twinmem_mpi_test(python.mpi_enumerators RANKS 2 BACKEND sim LABELS python ENVIRONMENT ${environment}
    COMMAND ${pytest} -x ${here}/test_mpi_enumerators.py)
  twinmem_mpi_test(mpi_calls.python RANKS 2 BACKEND sim LABELS python ENVIRONMENT ${environment}
    COMMAND $<TARGET_FILE:twinmem_run> ${Python_EXECUTABLE} -m mpi4py ${here}/../mpi_calls/with_mpi4py.py)
  set(failing RANKS 2 BACKEND sim LABELS python ENVIRONMENT ${environment}
    COMMAND ${Python_EXECUTABLE} -m mpi4py ${here}/failed_exchange.py)
  twinmem_mpi_test(python.failed_exchange ${failing})
  twinmem_mpi_test(python.failed_exchange.unseen ${failing} unseen)
  set_tests_properties(python.failed_exchange.unseen PROPERTIES PASS_REGULAR_EXPRESSION "results are wrong and no call has thrown")
endif()

# With this build's settings, the wheel's objects are already in the compiler cache. With no cache, it is not optimised.
set(wheel_build_type None)
if(CMAKE_CXX_COMPILER_LAUNCHER MATCHES "ccache$" AND CMAKE_BUILD_TYPE)
  set(wheel_build_type ${CMAKE_BUILD_TYPE})
endif()
set(wheel ${CMAKE_COMMAND} -DPYTHON=${Python_EXECUTABLE} -DSOURCE=${PROJECT_SOURCE_DIR} -DBUILD_TYPE=${wheel_build_type}
  -DWERROR=${TWINMEM_WERROR} -DCOMPILER=${CMAKE_CXX_COMPILER} -DLAUNCHER=${CMAKE_CXX_COMPILER_LAUNCHER})
if(TARGET launched)
  set(cuda_program -DCUDA_PROGRAM=$<TARGET_FILE:launched>)
endif()
twinmem_test(package.wheel BACKEND sim LABELS package python
  COMMAND ${wheel} ${cuda_program} -P ${here}/wheel.cmake)
if(TWINMEM_ENABLE_MPI)
  twinmem_test(package.wheel.mpi BACKEND sim LABELS package python repeat ENVIRONMENT ${twinmem_mpi_environment}
    COMMAND ${wheel} -DMPIEXEC=${MPIEXEC_EXECUTABLE} -P ${here}/wheel.cmake)
endif()

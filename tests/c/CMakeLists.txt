function(c_program name library)
  add_executable(c_${name}_test ${name}_test.c)
  twinmem_target(c_${name}_test)
  target_link_libraries(c_${name}_test PRIVATE ${library})
endfunction()

c_program(memory twinmem::twinmem)
foreach(backend IN LISTS backends_to_test)
  twinmem_test(c.memory.${backend} BACKEND ${backend} LABELS asan $<$<STREQUAL:${backend},cuda>:gpu> COMMAND c_memory_test)
endforeach()

test_program(c_sim_tests enumerators_test.cpp streams_test.cpp)
target_link_libraries(c_sim_tests PRIVATE test_main twinmem)
twinmem_test(c.sim BACKEND sim ENVIRONMENT TWINMEM_SIM_CAPACITY=192M COMMAND c_sim_tests)

if(TWINMEM_ENABLE_MPI)
  c_program(exchanges twinmem::mpi)
  target_sources(c_exchanges_test PRIVATE whole_fields.c)
  foreach(backend IN LISTS backends_to_test)
    twinmem_mpi_test(c.exchanges.${backend} BACKEND ${backend} LABELS asan $<$<STREQUAL:${backend},cuda>:gpu> RANKS 2
      COMMAND $<TARGET_FILE:c_exchanges_test>)
  endforeach()
  c_program(mpi_enumerators twinmem::mpi)
  twinmem_mpi_test(c.mpi_enumerators BACKEND sim RANKS 2 ENVIRONMENT TWINMEM_TRANSPORT=staged
    COMMAND $<TARGET_FILE:c_mpi_enumerators_test>)
endif()

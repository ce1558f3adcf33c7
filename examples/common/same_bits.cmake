# expect_same_bits(<ranks> <program> [flags ...]) runs an example, and sets `output` to what it printed. The example must
# pass its own check, and print the same line "Checksum ..." as every earlier run of the including script.
function(expect_same_bits ranks)
  execute_process(COMMAND ${MPIEXEC} -n ${ranks} ${ARGN} OUTPUT_VARIABLE output COMMAND_ERROR_IS_FATAL ANY ECHO_OUTPUT_VARIABLE)
  string(REGEX MATCH "Checksum [^\n]+" checksum "${output}")
  string(TOLOWER "${checksum}" checksum)
  if(NOT checksum)
    message(FATAL_ERROR "No checksum on ${ranks} ranks")
  elseif(DEFINED expected_checksum AND NOT checksum STREQUAL expected_checksum)
    message(FATAL_ERROR "The run on ${ranks} ranks gave '${checksum}', but earlier runs gave '${expected_checksum}'")
  endif()
  set(expected_checksum "${checksum}" PARENT_SCOPE)
  set(output "${output}" PARENT_SCOPE)
endfunction()

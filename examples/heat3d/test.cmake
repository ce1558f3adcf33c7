# heat3d passes its own check, writes its picture, and gives the same field on every number of ranks
# and in Fortran.
include(${CMAKE_CURRENT_LIST_DIR}/../common/same_bits.cmake)

file(REMOVE_RECURSE ${FOLDER})
file(MAKE_DIRECTORY ${FOLDER})

function(expect_same_file first second)
  file(SHA256 ${FOLDER}/${first} first_hash)
  file(SHA256 ${FOLDER}/${second} second_hash)
  if(NOT first_hash STREQUAL second_hash)
    message(FATAL_ERROR "${first} and ${second} differ")
  endif()
endfunction()

foreach(ranks 1 2 4 8)
  expect_same_bits(${ranks} ${PROGRAM} --size 21 --steps 30 --picture ${FOLDER}/${ranks}.png)
  expect_same_file(1.png ${ranks}.png)
endforeach()
file(READ ${FOLDER}/1.png signature LIMIT 4 HEX)
if(NOT signature STREQUAL "89504e47")
  message(FATAL_ERROR "The picture is no PNG")
endif()
if(FORTRAN)
  expect_same_bits(3 ${FORTRAN} 21 30)
endif()

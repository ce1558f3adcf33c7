# poisson gives the same solution after the same number of iterations, for any number of ranks and any batch. The last
# batch is longer than the whole solve.
include(${CMAKE_CURRENT_LIST_DIR}/../common/same_bits.cmake)

expect_same_bits(1 ${PROGRAM} --size 14 --batch 1)
expect_same_bits(3 ${PROGRAM} --size 14 --batch 7)
expect_same_bits(4 ${PROGRAM} --size 14 --batch 50)

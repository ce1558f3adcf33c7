#include "kokkos/fixture.hpp"

int main(int argc, char** argv) {
  testing::InitGoogleTest(&argc, argv);
  GTEST_FLAG_SET(death_test_style, "threadsafe");
  // A fresh process starts twinmem and Kokkos as its test says.
  if (testing::internal::InDeathTestChild()) return RUN_ALL_TESTS();
  if (!twinmem::test::backend_available()) return 1;
  const Kokkos::ScopeGuard kokkos;
  return RUN_ALL_TESTS();
}

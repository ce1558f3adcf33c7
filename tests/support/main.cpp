#include "support/support.hpp"

int main(int argc, char** argv) {
  testing::InitGoogleTest(&argc, argv);
  GTEST_FLAG_SET(death_test_style, "threadsafe");
  const bool is_child = testing::internal::InDeathTestChild();
  if (!is_child && !twinmem::test::backend_available()) return 1;
  return RUN_ALL_TESTS();
}

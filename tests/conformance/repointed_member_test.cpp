// The device's copy of an attached member is as new as the rest of its struct.
#include "support/support.hpp"

namespace twinmem::test {
namespace {

class RepointedMember : public testing::Test {
 protected:
  void SetUp() override {
    holder[0] = first.data();
    attach(holder.data());
    holder.to_device();
  }
  int* seen_on_the_device() {
    int* seen = nullptr;
    copy(&seen, holder.device_data(), 1);
    return seen;
  }

  // NOLINTBEGIN(*-non-private-member-variables-in-classes)
  Array<int> first{4};
  Array<int> second{4};
  Array<int*> holder{1};
  // NOLINTEND(*-non-private-member-variables-in-classes)
};

TEST_F(RepointedMember, UnderATrackedAccessIsFollowedByACopyFromTheDevice) {
  on_host(holder, Access::ReadWrite)[0] = second.data();
  EXPECT_EQ(seen_on_the_device(), second.device_data());
}

}  // namespace
}  // namespace twinmem::test

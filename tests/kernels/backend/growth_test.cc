#include "kernels/backend/growth.h"

#include <gtest/gtest.h>

#include <cstdint>

namespace warpfold::core {
namespace {

TEST(GrowthTest, TakesMuchOfTheRoomThatDoublingExceeds) {
  const auto up_to = [](int64_t room) {
    return [room](int64_t capacity) {
      return capacity <= room ? absl::OkStatus() : absl::ResourceExhaustedError("full");
    };
  };
  EXPECT_EQ(LeaseCapacity(101, 200, up_to(1000)).value(), 200);
  EXPECT_EQ(LeaseCapacity(300, 200, up_to(1000)).value(), 300);
  EXPECT_EQ(LeaseCapacity(101, 200, up_to(199)).value(), 150);
  EXPECT_EQ(LeaseCapacity(101, 200, up_to(101)).value(), 101);
  EXPECT_TRUE(absl::IsResourceExhausted(LeaseCapacity(101, 200, up_to(100)).status()));
}

}  // namespace
}  // namespace warpfold::core

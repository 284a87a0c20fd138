// A short tour of the C++ client. Start warpfold-server, then run: quickstart [ADDRESS]

#include <chrono>
#include <cstdint>
#include <iostream>
#include <string_view>
#include <vector>

#include "warpfold/client.h"

namespace {

using warpfold::Op;

absl::Status Run(std::string_view address) {
  const absl::StatusOr<warpfold::Client> client = warpfold::Client::Connect(address);
  if (!client.ok()) return client.status();

  // A loop over these gives 0, because 1e30 absorbs the small values.
  const std::vector<float> values = {1e30F, 1.5F, 2.25F, -1e30F};
  const absl::StatusOr<double> sum = client->Sum(values);
  if (!sum.ok()) return sum.status();
  std::cout << "sum " << *sum << '\n';

  // Operations in the same request share one pass. Two arrays may differ in type.
  const std::vector<double> measured = {1.0, 2.5, 3.0, 8.0};
  const std::vector<int32_t> expected = {1, 2, 3, 4};
  const absl::StatusOr<warpfold::Reply> reply =
      client->Reduce({.ops = {Op::kSse, Op::kArgmaxAbsDiff}, .a = measured, .b = expected},
                     {.timeout = std::chrono::seconds(60)});
  if (!reply.ok()) return reply.status();
  // Get fails if a result is null, as a position would be for an empty array.
  std::cout << "squared error " << reply->Get<double>(Op::kSse).value() << ", worst at "
            << reply->Get<int64_t>(Op::kArgmaxAbsDiff).value_or(-1) << '\n';
  return absl::OkStatus();
}

}  // namespace

int main(int argc, char** argv) {
  const absl::Status status = Run(argc > 1 ? argv[1] : warpfold::kDefaultAddress);
  if (!status.ok()) std::cerr << status << '\n';
  return status.ok() ? 0 : 1;
}

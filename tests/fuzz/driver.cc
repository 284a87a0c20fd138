// Runs a fuzz target. With libFuzzer, `--seeds=DIR` first writes the seeds there. Without it, the
// program tries the files that it is given, or else each seed, whole and damaged at every byte.

#include <cstdint>
#include <cstdlib>
#include <fstream>
#include <iostream>
#include <iterator>
#include <span>

#include "tests/fuzz/target.h"

namespace warpfold::fuzz {
namespace {

std::vector<std::string> CheckedSeeds() {
  std::vector<std::string> seeds = Seeds();
  for (size_t i = 0; i < seeds.size(); ++i) {
    Require(Try(seeds[i]), "seed " + std::to_string(i) + " is accepted");
  }
  return seeds;
}

}  // namespace

void Require(bool holds, std::string_view claim) {
  if (holds) return;
  std::cerr << "This does not hold: " << claim << '\n';
  std::abort();
}

}  // namespace warpfold::fuzz

namespace fuzz = warpfold::fuzz;

#ifdef WARPFOLD_LIBFUZZER

extern "C" int LLVMFuzzerInitialize(int* argc, char*** argv) {
  constexpr std::string_view kFlag = "--seeds=";  // libFuzzer ignores a flag with two dashes.
  for (const std::string_view argument : std::span(*argv, *argc)) {
    if (!argument.starts_with(kFlag)) continue;
    int number = 0;
    for (const std::string& seed : fuzz::CheckedSeeds()) {
      const std::string path =
          std::string(argument.substr(kFlag.size())) + "/seed-" + std::to_string(number++);
      std::ofstream file(path, std::ios::binary);
      fuzz::Require((file << seed << std::flush).good(), path + " can be written");
    }
  }
  return 0;
}

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  fuzz::Try({reinterpret_cast<const char*>(data), size});
  return 0;
}

#else

int main(int argc, char** argv) {
  for (const std::string path : std::span(argv, argc).subspan(1)) {
    std::ifstream file(path, std::ios::binary);
    fuzz::Require(file.good(), path + " can be read");
    const std::string input(std::istreambuf_iterator<char>(file), {});
    std::cout << path << (fuzz::Try(input) ? ": accepted\n" : ": refused\n");
  }
  if (argc > 1) return 0;
  for (const std::string& seed : fuzz::CheckedSeeds()) {
    for (size_t i = 0; i < seed.size(); ++i) {
      fuzz::Try(seed.substr(0, i));
      for (const int bit : {0x01, 0x80}) {
        std::string damaged = seed;
        damaged[i] = static_cast<char>(damaged[i] ^ bit);
        fuzz::Try(damaged);
      }
    }
  }
  return 0;
}

#endif

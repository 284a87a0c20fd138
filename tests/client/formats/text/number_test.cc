// What a cell says, against the C library.

#include "client/formats/text/number.h"

#include <gtest/gtest.h>

#include <algorithm>
#include <bit>
#include <cstdlib>
#include <random>
#include <string>

namespace warpfold::test {
namespace {

using formats::Number;
using formats::ParseNumber;

TEST(NumberTest, DigitsOfAnyLengthAreRoundedCorrectlyWithEitherMark) {
  std::mt19937 random(16);
  for (int round = 0; round < 100000; ++round) {
    std::string text(1 + random() % 22, '0');
    for (char& digit : text) digit = static_cast<char>(round % 9 == 0 ? '9' : '0' + random() % 10);
    if (round % 5 != 0) text.insert(random() % (text.size() + 1), 1, '.');
    if (round % 2 == 0) text.insert(0, 1, '-');
    const auto expected = std::bit_cast<uint64_t>(std::strtod(text.c_str(), nullptr));
    ASSERT_EQ(std::bit_cast<uint64_t>(ParseNumber(text).ToDouble('.')), expected) << text;
    if (text.ends_with('.')) continue;  // A comma there is punctuation.
    std::ranges::replace(text, '.', ',');
    ASSERT_EQ(std::bit_cast<uint64_t>(ParseNumber(text).ToDouble(',')), expected) << text;
  }
}

TEST(NumberTest, AMarkOrASignAloneIsAWord) {
  for (const char* text : {".", ",", "-", "-.", "+,", "5,", "1.2.", "1.2x", ".-5"})
    EXPECT_EQ(ParseNumber(text).kind, Number::kWord) << text;
}

}  // namespace
}  // namespace warpfold::test

#include "client/cli/output/progress.h"

#include <unistd.h>

#include <algorithm>
#include <chrono>
#include <condition_variable>
#include <mutex>
#include <utility>

#include "client/cli/output/formatting.h"
#include "client/cli/output/plot.h"
#include "fmt/core.h"

namespace warpfold::cli {

std::string FormatProgress(int64_t done_bytes, std::optional<int64_t> total_bytes, double seconds,
                           const Terminal& terminal) {
  // The last column would wrap the line.
  const size_t room = terminal.width.value_or(1) - 1;
  if (done_bytes <= 0 || done_bytes >= total_bytes.value_or(INT64_MAX)) {
    return fmt::format("working, {}", FormatDuration(seconds)).substr(0, room);
  }
  const auto done = static_cast<double>(done_bytes);
  const std::string rate = FormatBytes(static_cast<int64_t>(done / seconds));
  if (!total_bytes) return fmt::format("{}  {}/s", FormatBytes(done_bytes), rate).substr(0, room);

  const double share = done / static_cast<double>(*total_bytes);
  const std::string text =
      fmt::format("{:2}% of {}  {}/s  {} left", static_cast<int>(100 * share),
                  FormatBytes(*total_bytes), rate, FormatDuration(seconds / share - seconds));
  constexpr size_t kBarWidth = 24;
  if (room < text.size() + kBarWidth + 3) return text.substr(0, room);
  return fmt::format("[{:{}}] {}", Bar(share, kBarWidth, terminal.unicode), kBarWidth, text);
}

std::jthread ShowProgress(std::function<int64_t()> done_bytes, std::optional<int64_t> total_bytes) {
  if (!Terminal::Of(STDERR_FILENO).erases) return {};
  return std::jthread(
      [done_bytes = std::move(done_bytes), total_bytes](const std::stop_token& stop) {
        using std::chrono::milliseconds;
        const auto start = std::chrono::steady_clock::now();
        std::mutex mutex;
        std::unique_lock lock(mutex);
        std::condition_variable_any stopped;
        for (milliseconds wait(500);
             !stopped.wait_for(lock, stop, wait, [&stop] { return stop.stop_requested(); });
             wait = milliseconds(100)) {
          const std::chrono::duration<double> passed = std::chrono::steady_clock::now() - start;
          ShowStatusLine(FormatProgress(done_bytes(), total_bytes, passed.count(),
                                        Terminal::Of(STDERR_FILENO)));
        }
        EraseStatusLine();
      });
}

}  // namespace warpfold::cli

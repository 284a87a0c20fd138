#include "client/cli/output/terminal.h"

#include <sys/ioctl.h>
#include <unistd.h>

#include <atomic>
#include <csignal>
#include <cstdio>
#include <cstdlib>
#include <mutex>
#include <span>

#include "absl/strings/ascii.h"
#include "client/cli/output/formatting.h"
#include "client/formats/io/file.h"

namespace warpfold::cli {
namespace {

std::atomic<bool> status_line_shown = false;

std::string_view Variable(const char* name) {
  const char* value = std::getenv(name);
  return value != nullptr ? value : "";
}

bool LocaleIsUtf8() {
  for (const char* name : {"LC_ALL", "LC_CTYPE", "LANG"}) {
    const std::string locale = absl::AsciiStrToLower(std::string(Variable(name)));
    if (locale.empty()) continue;
    return locale.find("utf-8") != std::string::npos || locale.find("utf8") != std::string::npos;
  }
  return false;
}

// Safe in a signal handler.
void WriteToStandardError(std::string_view text) {
  [[maybe_unused]] const ssize_t written = write(STDERR_FILENO, text.data(), text.size());
}

void EraseAndDie(int signal) {
  EraseStatusLine();
  std::signal(signal, SIG_DFL);
  std::raise(signal);
}

void EraseOnSignals() {
  for (const int signal : {SIGINT, SIGQUIT, SIGTERM}) {
    if (std::signal(signal, EraseAndDie) == SIG_IGN) std::signal(signal, SIG_IGN);
  }
}

}  // namespace

Terminal Terminal::Of(int fd) {
  constexpr size_t kUsualWidth = 80;
  Terminal terminal = {.unicode = LocaleIsUtf8()};
  if (isatty(fd) != 1) return terminal;
  winsize size = {};
  terminal.width = ioctl(fd, TIOCGWINSZ, &size) == 0 && size.ws_col > 0 ? size.ws_col : kUsualWidth;
  terminal.erases = Variable("TERM") != "dumb";
  terminal.color = terminal.erases && Variable("NO_COLOR").empty();
  return terminal;
}

absl::Status Print(std::string_view text) {
  // Whoever started this process may have left the signal ignored.
  std::signal(SIGPIPE, SIG_DFL);
  return formats::WriteAll(STDOUT_FILENO, std::as_bytes(std::span(text)),
                           "write to standard output");
}

void PrintMessage(std::string_view text) {
  EraseStatusLine();
  std::fprintf(stderr, "warpfold: %s\n", Printable(text).c_str());
}

void ShowStatusLine(std::string_view text) {
  // A job in the background would write over its user's typing.
  const pid_t foreground = tcgetpgrp(STDERR_FILENO);
  if (foreground > 0 && foreground != getpgrp()) return;
  static std::once_flag once;
  std::call_once(once, EraseOnSignals);
  status_line_shown = true;
  WriteToStandardError(std::string("\r").append(text).append("\x1b[K"));
}

void EraseStatusLine() {
  if (status_line_shown.exchange(false)) WriteToStandardError("\r\x1b[K");
}

Printer::Printer() : Printer(Print, Terminal::Of(STDOUT_FILENO)) {}

void Printer::Append(std::string_view text) {
  constexpr size_t kPieceBytes = 64 << 10;
  pending_ += text;
  if (pending_.size() >= kPieceBytes) Flush().IgnoreError();
}

absl::Status Printer::Flush() {
  if (ok()) status_ = sink_(pending_);
  pending_.clear();
  return status_;
}

}  // namespace warpfold::cli

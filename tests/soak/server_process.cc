#include "tests/soak/server_process.h"

#include <netinet/in.h>
#include <spawn.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

#include <array>
#include <csignal>
#include <filesystem>
#include <fstream>
#include <sstream>
#include <stdexcept>
#include <string_view>
#include <utility>

namespace warpfold::soak {
namespace {

void Need(bool done, const std::string& action) {
  if (!done) throw std::runtime_error("cannot " + action);
}

// Empty at the end.
std::string ReadLine(int fd) {
  std::string line;
  for (char c = 0; read(fd, &c, 1) == 1 && c != '\n';) line += c;
  return line;
}

std::string GetMetricsPage(uint16_t port) {
  constexpr std::string_view kRequest = "GET /metrics HTTP/1.0\r\nHost: localhost\r\n\r\n";
  const sockaddr_in peer = {
      .sin_family = AF_INET, .sin_port = htons(port), .sin_addr = {htonl(INADDR_LOOPBACK)}};
  const int fd = socket(AF_INET, SOCK_STREAM | SOCK_CLOEXEC, 0);
  std::string page;
  if (connect(fd, reinterpret_cast<const sockaddr*>(&peer), sizeof peer) == 0 &&
      send(fd, kRequest.data(), kRequest.size(), MSG_NOSIGNAL) > 0) {
    std::array<char, 4096> buffer;
    for (ssize_t count = 0; (count = read(fd, buffer.data(), buffer.size())) > 0;) {
      page.append(buffer.data(), count);
    }
  }
  close(fd);
  Need(page.find(" 200 ") < page.find('\n'), "get /metrics");
  return page;
}

}  // namespace

ServerProcess::ServerProcess(const std::vector<std::string>& flags) {
  std::vector<std::string> words = {
      std::filesystem::read_symlink("/proc/self/exe").replace_filename("warpfold-server"),
      "--listen=127.0.0.1:0", "--metrics-listen=127.0.0.1:0", "--parent-fd=0", "--ready-fd=3"};
  words.insert(words.end(), flags.begin(), flags.end());
  std::vector<char*> arguments(words.size() + 1);
  for (size_t i = 0; i < words.size(); ++i) arguments[i] = words[i].data();
  std::vector<char*> variables;
  for (char** entry = environ; *entry != nullptr; ++entry) {
    if (!std::string_view(*entry).starts_with("WARPFOLD_")) variables.push_back(*entry);
  }
  variables.push_back(nullptr);

  std::array<int, 2> ends{};
  Need(socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends.data()) == 0, "make a socket pair");
  channel_ = ends[0];
  posix_spawn_file_actions_t actions;
  posix_spawn_file_actions_init(&actions);
  for (const int fd : {0, 3}) posix_spawn_file_actions_adddup2(&actions, ends[1], fd);
  const int error =
      posix_spawn(&pid_, arguments[0], &actions, nullptr, arguments.data(), variables.data());
  posix_spawn_file_actions_destroy(&actions);
  close(ends[1]);
  Need(error == 0, "run " + words[0]);

  address_ = ReadLine(channel_);
  const std::string metrics = ReadLine(channel_);
  Need(metrics.starts_with("metrics "), "start the server");
  metrics_port_ = std::stoi(metrics.substr(metrics.rfind(':') + 1));
}

ServerProcess::~ServerProcess() {
  close(channel_);
  if (pid_ > 0) waitpid(pid_, nullptr, 0);
}

bool ServerProcess::Stop() {
  int status = -1;
  kill(pid_, SIGTERM);
  waitpid(std::exchange(pid_, -1), &status, 0);
  return status == 0;
}

double ServerProcess::StatusMiB(const std::string& field) const {
  std::ifstream status("/proc/" + std::to_string(pid_) + "/status");
  for (std::string word; status >> word && word != field;) {
  }
  double kib = 0;
  Need(static_cast<bool>(status >> kib), "read the server's " + field + " it may have died");
  return kib / 1024;
}

std::map<std::string, double> ServerProcess::Metrics() const {
  std::map<std::string, double> samples;
  std::istringstream page(GetMetricsPage(metrics_port_));
  for (std::string line; std::getline(page, line);) {
    if (!line.starts_with("warpfold_")) continue;
    samples[line.substr(0, line.find_first_of("{ "))] += std::stod(line.substr(line.rfind(' ')));
  }
  return samples;
}

}  // namespace warpfold::soak

// Reads a server's metrics port.

#ifndef WARPFOLD_TESTS_SERVER_RPC_SCRAPE_H_
#define WARPFOLD_TESTS_SERVER_RPC_SCRAPE_H_

#include <map>
#include <string>

namespace warpfold::test {

struct Page {
  int status = 0;  // 0 if there was no answer.
  std::string body;
};

Page HttpGet(const std::string& address, const std::string& path);

// The value of each series of /metrics, under its name with its labels.
std::map<std::string, double> Scrape(const std::string& address);

// The name of a series of warpfold_calls_total.
std::string CallsTotal(const std::string& method, const std::string& code);

}  // namespace warpfold::test

#endif  // WARPFOLD_TESTS_SERVER_RPC_SCRAPE_H_

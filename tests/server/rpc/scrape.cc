#include "tests/server/rpc/scrape.h"

#include <httplib.h>

#include <sstream>

namespace warpfold::test {

Page HttpGet(const std::string& address, const std::string& path) {
  const httplib::Result result = httplib::Client("http://" + address).Get(path);
  return result ? Page{.status = result->status, .body = result->body} : Page{};
}

std::map<std::string, double> Scrape(const std::string& address) {
  std::map<std::string, double> series;
  std::istringstream page(HttpGet(address, "/metrics").body);
  for (std::string line; std::getline(page, line);) {
    if (line.starts_with('#')) continue;
    const size_t space = line.rfind(' ');
    series[line.substr(0, space)] = std::stod(line.substr(space));
  }
  return series;
}

std::string CallsTotal(const std::string& method, const std::string& code) {
  return "warpfold_calls_total{code=\"" + code + "\",method=\"" + method + "\"}";
}

}  // namespace warpfold::test

#include "tests/client/files.h"

#include <algorithm>
#include <cstdlib>
#include <fstream>
#include <iterator>
#include <stdexcept>

namespace warpfold::test {

ScratchFolder::ScratchFolder() {
  // Not under TMPDIR, which may be too long for the sockets that go here.
  std::string pattern = "/tmp/warpfold-test-XXXXXX";
  if (mkdtemp(pattern.data()) == nullptr) throw std::runtime_error("cannot make " + pattern);
  path_ = pattern;
}

ScratchFolder::~ScratchFolder() {
  std::error_code ignored;
  std::filesystem::remove_all(path_, ignored);
}

std::string ScratchFolder::Write(const std::string& name, std::string_view content) const {
  if (!(std::ofstream(path_ / name, std::ios::binary) << content << std::flush)) {
    throw std::runtime_error("cannot write " + name);
  }
  return path_ / name;
}

std::string ScratchFolder::Read(const std::string& name) const {
  std::ifstream file(path_ / name, std::ios::binary);
  return {std::istreambuf_iterator(file), {}};
}

std::string Swapped(std::string data, size_t element_size) {
  for (size_t i = 0; i < data.size(); i += element_size) {
    std::reverse(&data[i], &data[i + element_size]);
  }
  return data;
}

std::string InFortranOrder(const std::string& data, const std::vector<int64_t>& shape) {
  size_t count = 1;
  for (const int64_t extent : shape) count *= extent;
  std::string result = data;
  for (size_t from = 0; from < count; ++from) {
    size_t to = 0;
    size_t rest = from;
    for (size_t axis = shape.size(); axis-- > 0; rest /= shape[axis]) {
      to = to * shape[axis] + rest % shape[axis];
    }
    const size_t size = data.size() / count;
    std::copy_n(&data[from * size], size, &result[to * size]);
  }
  return result;
}

std::string NpyHeader(const std::string& descr, const std::vector<int64_t>& shape,
                      bool fortran_order) {
  std::string extents;
  for (const int64_t extent : shape) extents += std::to_string(extent) + ", ";
  return "{'descr': '" + descr + "', 'fortran_order': " + (fortran_order ? "True" : "False") +
         ", 'shape': (" + extents + "), }   \n";
}

std::string Npy(const std::string& header, const std::string& data, int version) {
  const std::string length = Packed<uint64_t>({header.size()}).substr(0, version == 1 ? 2 : 4);
  return "\x93NUMPY" + Packed<uint16_t>({static_cast<uint16_t>(version)}) + length + header + data;
}

std::string Safetensors(const std::string& header, const std::string& data) {
  return Packed<uint64_t>({header.size()}) + header + data;
}

}  // namespace warpfold::test

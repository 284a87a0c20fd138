// Makes the files that the tests read.

#ifndef WARPFOLD_TESTS_CLIENT_FILES_H_
#define WARPFOLD_TESTS_CLIENT_FILES_H_

#include <cstdint>
#include <filesystem>
#include <string>
#include <string_view>
#include <vector>

namespace warpfold::test {

// A new folder under /tmp, removed with whatever it holds.
class ScratchFolder {
 public:
  ScratchFolder();
  ~ScratchFolder();
  ScratchFolder(const ScratchFolder&) = delete;
  ScratchFolder& operator=(const ScratchFolder&) = delete;

  const std::filesystem::path& path() const { return path_; }

  // Returns the file's path.
  std::string Write(const std::string& name, std::string_view content) const;
  std::string Read(const std::string& name) const;

 private:
  std::filesystem::path path_;
};

template <typename T>
std::string Packed(const std::vector<T>& values) {
  return {reinterpret_cast<const char*>(values.data()), values.size() * sizeof(T)};
}

// Reverses the bytes of each element.
std::string Swapped(std::string data, size_t element_size);

// Lays out an array that is given in C order in Fortran order.
std::string InFortranOrder(const std::string& data, const std::vector<int64_t>& shape);

// The text of a .npy header.
std::string NpyHeader(const std::string& descr, const std::vector<int64_t>& shape,
                      bool fortran_order = false);
std::string Npy(const std::string& header, const std::string& data, int version = 1);
std::string Safetensors(const std::string& header, const std::string& data);

}  // namespace warpfold::test

#endif  // WARPFOLD_TESTS_CLIENT_FILES_H_

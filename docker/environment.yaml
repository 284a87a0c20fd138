# The image's compilers and libraries, from conda-forge. The Dockerfile adds the CUDA version, which
# decides those of nvcc and GCC.
channels: [conda-forge]
dependencies:
  - ccache
  - cmake
  - cuda-cudart-static
  - cuda-nvcc
  - cuda-nvtx-dev
  - gxx_linux-64 >=12,<15
  - ninja
  # It fetches Arrow as a wheel, since conda-forge's build brings several cloud SDKs with it.
  - pip
  - pkg-config

  - cli11
  - cpp-httplib
  - fast_float
  - fmt
  - gperftools
  - libgrpc >=1.83
  - libhwy
  - libutf8proc
  - libzip
  - nlohmann_json
  - openssl
  - prometheus-cpp
  - spdlog >=1.15
  - zlib

  # For the tests.
  - gmock
  - gmp
  - gtest
  - mpfr

# shellcheck shell=bash
# What the scripts share. Sourcing it moves to the repository root.
#
#   WARPFOLD_BUILD_DIR          the build folder (default: build)
#   CMAKE_BUILD_PARALLEL_LEVEL  compile jobs (default: what the cores and the memory allow)

set -euo pipefail
caller_dir=$PWD
cd "$(dirname "${BASH_SOURCE[0]}")/../.."

build_dir=${WARPFOLD_BUILD_DIR:-build}

# CPack needs dpkg-dev and file to make the Debian packages.
product_packages=(
  ccache cmake dpkg-dev file g++ ninja-build pkg-config protobuf-compiler protobuf-compiler-grpc
  libabsl-dev libcli11-dev libcpp-httplib-dev libfmt-dev libgrpc++-dev libhwy-dev libprotobuf-dev
  libspdlog-dev libssl-dev nlohmann-json3-dev prometheus-cpp-dev zlib1g-dev
  libfast-float-dev libgoogle-perftools-dev libutf8proc-dev libzip-dev python3-pip
)
test_packages=(git libgmock-dev libgmp-dev libgtest-dev libmpfr-dev python3)

say() { printf '==> %s\n' "$*" >&2; }

die() {
  printf 'error: %s\n' "$*" >&2
  exit 2
}

# Prints the comment at the head of the running script.
usage() { sed -n '2,/^[^#]/s/^# \?//p' "scripts/${0##*/}"; }

# Resolves a path that the user gave.
from_caller() { (cd "$caller_dir" && realpath -m -- "$1"); }

as_root() {
  if ((EUID == 0)); then "$@"; else sudo "$@"; fi
}

# Usage: update_package_lists WANTED...
update_package_lists() {
  ((EUID == 0)) || command -v sudo >/dev/null || die "there is no sudo; as root, run: apt-get install $*"
  # One unreachable source fails the update, but need not stop the installation.
  as_root apt-get update -qq >&2 || say "apt-get update failed; trying the lists at hand"
}

# Installs those of the given Debian packages that are missing.
install_packages() {
  if ! command -v apt-get >/dev/null; then
    say "This is not Debian or Ubuntu, so nothing is installed. You need your system's equivalents of: $*"
    return
  fi
  local package missing=()
  for package; do
    if [[ $(dpkg-query -W -f '${db:Status-Status}' "$package" 2>/dev/null) != installed* ]]; then
      missing+=("$package")
    fi
  done
  ((${#missing[@]} > 0)) || return 0
  say "Installing ${missing[*]}"
  update_package_lists "${missing[@]}"
  as_root env DEBIAN_FRONTEND=noninteractive \
    apt-get install -y -qq --no-install-recommends "${missing[@]}" ||
    die "could not install the packages; Debian 12 and Ubuntu 24.04 have them all"
}

# A job for each core, as long as each has 2 GiB: gRPC's headers and nvcc need nearly that.
job_count() {
  if [[ -n ${CMAKE_BUILD_PARALLEL_LEVEL:-} ]]; then
    echo "$CMAKE_BUILD_PARALLEL_LEVEL"
    return
  fi
  local kib limit jobs cores
  kib=$(awk '/^MemAvailable:/ { print $2 }' /proc/meminfo)
  # A container's limit does not show in /proc/meminfo.
  limit=$(cat /sys/fs/cgroup/memory.max 2>/dev/null || true)
  if [[ $limit =~ ^[0-9]+$ ]] && ((limit / 1024 < kib)); then kib=$((limit / 1024)); fi
  jobs=$((kib >> 21))
  cores=$(nproc)
  echo $((jobs < 1 ? 1 : jobs < cores ? jobs : cores))
}

# The toolkit's installer leaves nvcc off the PATH.
if ! command -v nvcc >/dev/null && [[ -x /usr/local/cuda/bin/nvcc ]]; then
  PATH=$PATH:/usr/local/cuda/bin
fi

has_cuda() { grep -q '"file": ".*\.cu"' "$build_dir/compile_commands.json"; }

# Configures the build, and says which back ends it has. The arguments go to CMake.
configure() {
  local generator=(-G Ninja)
  if [[ -f $build_dir/CMakeCache.txt ]]; then generator=(); fi
  say "Configuring $build_dir/"
  cmake -S . -B "$build_dir" "${generator[@]}" --log-level=WARNING "$@"
  if has_cuda; then
    say "Building the CUDA and CPU back ends"
  else
    say "Building only the CPU back end:" \
      "$(sed -n 's/^WARPFOLD_NO_CUDA_REASON:INTERNAL=//p' "$build_dir/CMakeCache.txt")"
  fi
}

# Installs what the whole project needs, and configures all of it, even in a folder that
# scripts/quickstart began. The arguments go to CMake.
set_up() {
  install_packages "${product_packages[@]}" "${test_packages[@]}"
  configure -DWARPFOLD_QUICKSTART=OFF "$@"
}

# Makes $python_venv hold the Python package, editable, and what its tests need.
python_venv=.cache/python-venv
set_up_python() {
  local requirements=client/python/tests/requirements.txt stamp
  stamp=$(cat $requirements client/python/{pyproject.toml,*.py} proto/warpfold/v1/*.proto | cksum)
  stamp+=" $PWD"
  [[ ! -f client/python/src/warpfold/_pb.binpb || $(cat $python_venv/stamp 2>/dev/null) != "$stamp" ]] || return 0
  install_packages python3-venv
  say "Installing the Python package and its test tools into $python_venv"
  python3 -m venv $python_venv
  local pip=("$python_venv/bin/pip" install --quiet --disable-pip-version-check --no-compile)
  "${pip[@]}" -r $requirements
  "${pip[@]}" --no-build-isolation -e 'client/python[dask]'
  echo "$stamp" >$python_venv/stamp
}

# Adds the package's extension to the build, for the given Python, or if that is "", $python_venv's.
configure_extension() {
  set_up_python
  install_packages python3-dev
  [[ -f $build_dir/CMakeCache.txt ]] || set_up --no-warn-unused-cli
  # CMake would keep what it has found out about another Python.
  cmake -S . -B "$build_dir" --log-level=WARNING -DWARPFOLD_BUILD_PYTHON=ON -U '_Python_*' \
    -DPython_EXECUTABLE="${1:-$PWD/$python_venv/bin/python}"
}

# Builds it, and puts it beside the package's sources.
set_up_extension() {
  configure_extension "$1"
  build warpfold_python
  cmake --install "$build_dir" --component python --prefix client/python/src >/dev/null
}

# Builds the given targets.
build() { cmake --build "$build_dir" --parallel "$(job_count)" --target "$@"; }

// Solves a Poisson problem by conjugate gradients, with the same bits on any number of MPI ranks.
//
// Only the dot products depend on how the grid is split. Each rank writes its exact part of
// one as an array of integers. MPI adds those arrays, and every rank rounds the same exact total.
//
//   mpirun -n 3 conjugate_gradients

#include <mpi.h>

#include <cstdint>
#include <cstdio>
#include <cstdlib>
#include <vector>

#include "warpfold/compute.h"

namespace {

namespace compute = warpfold::compute;
using Vector = std::vector<double>;

constexpr int kSide = 61;  // The grid has this many rows and columns.

void OrAbort(const absl::Status& status) {
  if (status.ok()) return;
  std::fprintf(stderr, "%s\n", status.ToString().c_str());
  MPI_Abort(MPI_COMM_WORLD, EXIT_FAILURE);
}

// The dot product of two vectors that are spread over the ranks.
class GlobalDot {
 public:
  explicit GlobalDot(int64_t count)
      : plan_(compute::Plan::Make(
                  {.ops = {warpfold::Op::kDot},
                   .operands = {{compute::Role::kA, {nullptr, warpfold::DType::kF64}, {count}},
                                {compute::Role::kB, {nullptr, warpfold::DType::kF64}, {count}}},
                   .device = compute::Device::Cpu(1)})
                  .value()),
        words_(plan_.word_count().value()) {}

  double operator()(const Vector& a, const Vector& b) {
    OrAbort(plan_.RunToWords({a.data(), b.data()}, words_.data()));
    MPI_Allreduce(MPI_IN_PLACE, words_.data(), static_cast<int>(words_.size()), MPI_INT64_T,
                  MPI_SUM, MPI_COMM_WORLD);
    double dot = 0;
    OrAbort(plan_.FinishWords(words_.data(), {&dot}));
    return dot;
  }

 private:
  compute::Plan plan_;
  std::vector<int64_t> words_;
};

// The five-point Laplacian of this rank's rows. It swaps one row with each neighbouring rank.
Vector Laplacian(const Vector& x, int rank, int ranks) {
  Vector padded(kSide, 0);
  padded.insert(padded.end(), x.begin(), x.end());
  padded.resize(padded.size() + kSide);
  const int above = rank > 0 ? rank - 1 : MPI_PROC_NULL;
  const int below = rank + 1 < ranks ? rank + 1 : MPI_PROC_NULL;
  MPI_Sendrecv(x.data(), kSide, MPI_DOUBLE, above, 0, &padded[kSide + x.size()], kSide, MPI_DOUBLE,
               below, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
  MPI_Sendrecv(&x[x.size() - kSide], kSide, MPI_DOUBLE, below, 0, padded.data(), kSide, MPI_DOUBLE,
               above, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
  Vector result(x.size());
  for (size_t i = 0; i < x.size(); ++i) {
    const double left = i % kSide > 0 ? x[i - 1] : 0;
    const double right = i % kSide < kSide - 1 ? x[i + 1] : 0;
    result[i] = 4 * x[i] - left - right - padded[i] - padded[i + kSide + kSide];
  }
  return result;
}

void Solve(int rank, int ranks) {
  const int first = kSide * (kSide * rank / ranks);
  const int count = kSide * (kSide * (rank + 1) / ranks) - first;
  Vector x(count, 0);
  Vector residual(count);
  for (int i = 0; i < count; ++i) residual[i] = 1.0 / (1 + (first + i) % 97);
  Vector direction = residual;

  GlobalDot dot(count);
  double error = dot(residual, residual);
  int steps = 0;
  for (; error > 1e-20 && steps < 1000; ++steps) {
    const Vector image = Laplacian(direction, rank, ranks);
    const double length = error / dot(direction, image);
    for (int i = 0; i < count; ++i) {
      x[i] += length * direction[i];
      residual[i] -= length * image[i];
    }
    const double before = error;
    error = dot(residual, residual);
    for (int i = 0; i < count; ++i) direction[i] = residual[i] + error / before * direction[i];
  }
  const double norm = dot(x, x);
  if (rank == 0) std::printf("%d steps, r.r = %a, x.x = %a\n", steps, error, norm);
}

}  // namespace

int main(int argc, char** argv) {
  MPI_Init(&argc, &argv);
  int rank = 0;
  int ranks = 0;
  MPI_Comm_rank(MPI_COMM_WORLD, &rank);
  MPI_Comm_size(MPI_COMM_WORLD, &ranks);
  if (ranks > kSide) OrAbort(absl::InvalidArgumentError("there are more ranks than rows"));
  Solve(rank, ranks);
  MPI_Finalize();
}

// Finite-element assembly that does not depend on the order of the elements. Start warpfold-server,
// then run: assembly [ADDRESS]
//
// Each tetrahedron of a twisted elastic cube pushes on its four nodes. The force on a node is the
// sum of those pushes: a scatter-add of values (elements, 4, 3) by keys (elements, 4).

#include <algorithm>
#include <array>
#include <bit>
#include <cmath>
#include <cstddef>
#include <cstdint>
#include <iostream>
#include <random>
#include <string_view>
#include <vector>

#include "warpfold/client.h"

namespace {

using Vector = std::array<double, 3>;
using Tetrahedron = std::array<int32_t, 4>;

constexpr int kCells = 24;  // Along each edge of the unit cube.
constexpr int kSide = kCells + 1;
constexpr int kNodes = kSide * kSide * kSide;
constexpr std::array kStrides = {kSide * kSide, kSide, 1};

// The Lame constants of steel, in pascals.
constexpr double kLambda = 115e9;
constexpr double kMu = 77e9;

Vector Position(int node) {
  Vector position;
  for (int i = 0; i < 3; ++i)
    position[i] = static_cast<double>(node / kStrides[i] % kSide) / kCells;
  return position;
}

// A twist about the z axis.
Vector Displacement(const Vector& p) {
  const double angle = 0.001 * p[2];
  return {p[0] * (std::cos(angle) - 1) - p[1] * std::sin(angle),
          p[0] * std::sin(angle) + p[1] * (std::cos(angle) - 1), 0};
}

// Six tetrahedra fill a cell: one for each path along its edges to the opposite corner.
std::vector<Tetrahedron> MakeGrid() {
  std::vector<Tetrahedron> elements;
  for (int node = 0; node < kNodes; ++node) {
    if (std::ranges::max(Position(node)) == 1) continue;  // No cell starts on a far face.
    std::array steps = {kStrides[2], kStrides[1], kStrides[0]};
    do {
      elements.push_back({node, node + steps[0], node + steps[0] + steps[1],
                          node + steps[0] + steps[1] + steps[2]});
    } while (std::ranges::next_permutation(steps).found);
  }
  return elements;
}

Vector Cross(const Vector& a, const Vector& b) {
  return {a[1] * b[2] - a[2] * b[1], a[2] * b[0] - a[0] * b[2], a[0] * b[1] - a[1] * b[0]};
}

double Dot(const Vector& a, const Vector& b) { return a[0] * b[0] + a[1] * b[1] + a[2] * b[2]; }

// Linear elasticity: the force on a node is -volume * stress * the gradient of its shape function.
std::array<Vector, 4> ElementForces(const Tetrahedron& element) {
  std::array<Vector, 3> edges;
  for (int e = 0; e < 3; ++e) {
    for (int i = 0; i < 3; ++i) edges[e][i] = Position(element[e + 1])[i] - Position(element[0])[i];
  }
  const double determinant = Dot(edges[0], Cross(edges[1], edges[2]));
  std::array<Vector, 4> gradients = {};
  for (int e = 0; e < 3; ++e) {
    const Vector normal = Cross(edges[(e + 1) % 3], edges[(e + 2) % 3]);
    for (int i = 0; i < 3; ++i) {
      gradients[e + 1][i] = normal[i] / determinant;
      gradients[0][i] -= gradients[e + 1][i];
    }
  }

  std::array<Vector, 3> stress = {};
  for (int n = 0; n < 4; ++n) {
    const Vector u = Displacement(Position(element[n]));
    const Vector& g = gradients[n];
    for (int i = 0; i < 3; ++i) {
      stress[i][i] += kLambda * Dot(u, g);
      for (int j = 0; j < 3; ++j) stress[i][j] += kMu * (u[i] * g[j] + u[j] * g[i]);
    }
  }

  const double volume = std::abs(determinant) / 6;
  std::array<Vector, 4> forces;
  for (int n = 0; n < 4; ++n) {
    for (int i = 0; i < 3; ++i) forces[n][i] = -volume * Dot(stress[i], gradients[n]);
  }
  return forces;
}

// The nodal forces, of shape (nodes, 3), found in two ways.
struct Assembly {
  std::vector<double> exact;
  std::vector<double> looped;
};

absl::StatusOr<Assembly> Assemble(const warpfold::Client& client,
                                  const std::vector<Tetrahedron>& elements) {
  std::vector<int32_t> nodes;
  std::vector<double> forces;
  for (const Tetrahedron& element : elements) {
    nodes.insert(nodes.end(), element.begin(), element.end());
    for (const Vector& force : ElementForces(element)) {
      forces.insert(forces.end(), force.begin(), force.end());
    }
  }

  using warpfold::ArrayView;
  const int64_t count = std::ssize(elements);
  const absl::StatusOr<std::vector<double>> exact = client.Sums(
      ArrayView(forces, {count, 4, 3}), warpfold::ByKeys{ArrayView(nodes, {count, 4}), kNodes});
  if (!exact.ok()) return exact.status();

  std::vector<double> looped(exact->size());
  for (size_t i = 0; i < forces.size(); ++i) {
    looped[static_cast<size_t>(nodes[i / 3]) * 3 + i % 3] += forces[i];
  }
  return Assembly{.exact = *exact, .looped = looped};
}

size_t CountChanges(const std::vector<double>& before, const std::vector<double>& after) {
  size_t changes = 0;
  for (size_t i = 0; i < before.size(); ++i) {
    if (std::bit_cast<uint64_t>(before[i]) != std::bit_cast<uint64_t>(after[i])) ++changes;
  }
  return changes;
}

absl::Status Run(std::string_view address) {
  const absl::StatusOr<warpfold::Client> client = warpfold::Client::Connect(address);
  if (!client.ok()) return client.status();

  std::vector<Tetrahedron> elements = MakeGrid();
  const absl::StatusOr<Assembly> ordered = Assemble(*client, elements);
  if (!ordered.ok()) return ordered.status();
  std::ranges::shuffle(elements, std::mt19937(1));
  const absl::StatusOr<Assembly> shuffled = Assemble(*client, elements);
  if (!shuffled.ok()) return shuffled.status();

  std::cout << elements.size() << " elements, " << kNodes << " nodes, largest force component "
            << std::ranges::max(ordered->exact) << " N\n"
            << "components that change when the elements are shuffled, of " << ordered->exact.size()
            << ":\n"
            << "  warpfold   " << CountChanges(ordered->exact, shuffled->exact) << '\n'
            << "  a += loop  " << CountChanges(ordered->looped, shuffled->looped) << '\n';
  return absl::OkStatus();
}

}  // namespace

int main(int argc, char** argv) {
  const absl::Status status = Run(argc > 1 ? argv[1] : warpfold::kDefaultAddress);
  if (!status.ok()) std::cerr << status << '\n';
  return status.ok() ? 0 : 1;
}

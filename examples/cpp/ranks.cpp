// A tensor-parallel layer, and a value passed round a ring, in C++: mpirun -n 3 ./ranks
#include <mpi.h>
#include <tilestitch/group.h>
#include <tilestitch/tilestitch.h>

#include <array>
#include <cstdio>
#include <vector>

namespace ts = tilestitch;
namespace dist = tilestitch::dist;

namespace {

ts::Program build() {
  ts::Builder b;
  const ts::Value group = dist::declare_group(b, "group");
  const ts::Value x = b.array("x", ts::DType::Float32, {ts::kDynamic, 4});
  const ts::Value w = b.array("w", ts::DType::Float32, {4, 8});
  const ts::Value inbox = b.array("inbox", ts::DType::Int64, {1});

  const ts::Value y = dist::all_reduce(group, matmul(x, w));
  const ts::Value next = (dist::rank(group) + 1) % dist::size(group);
  dist::put(group, inbox, dist::rank(group), next);
  dist::signal(group, "sent", next, inbox);
  dist::wait_until(group, "sent", 1, inbox);
  return ts::compile(b.finish({y, inbox(0)}), {.name = "layer"});
}

bool run_and_check() {
  const ts::Program program = build();
  dist::Group group(MPI_COMM_WORLD);
  const int ranks = group.size();

  std::vector<float> x(std::size_t{100} * 4, 1);
  std::vector<float> w(std::size_t{4} * 8, static_cast<float>(group.rank() + 1));
  const ts::Array inbox = group.zeros(ts::DType::Int64, {1});
  const std::array<ts::ArrayRef, 4> arrays{
      group.argument(),
      ts::ArrayRef::dense(x.data(), ts::DType::Float32, std::array<std::int64_t, 2>{100, 4}),
      ts::ArrayRef::dense(w.data(), ts::DType::Float32, std::array<std::int64_t, 2>{4, 8}), inbox};

  const std::vector<ts::Result> results = program.run({.arrays = arrays});
  const float sum = static_cast<const float*>(std::get<ts::Array>(results[0]).data)[799];
  const auto sender = static_cast<int>(std::get<ts::Scalar>(results[1]).integer);
  std::printf("rank %d: the sum is %g, and rank %d sent its number\n", group.rank(), sum, sender);
  return sum == static_cast<float>(2 * ranks * (ranks + 1)) && (sender + 1) % ranks == group.rank();
}

}  // namespace

int main(int argc, char** argv) {
  int level = 0;
  MPI_Init_thread(&argc, &argv, MPI_THREAD_FUNNELED, &level);
  bool right = false;
  try {
    right = run_and_check();
  } catch (const std::exception& error) {
    std::fprintf(stderr, "%s\n", error.what());
  }
  MPI_Finalize();
  return right ? 0 : 1;
}

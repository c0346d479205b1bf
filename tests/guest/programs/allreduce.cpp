// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
// allreduce: an MPI program that sums short and long vectors over all ranks and checks the result.
#include <mpi.h>

#include <cstdio>
#include <vector>

namespace {

bool sums_correctly(int rank, int ranks, int length)
{
    std::vector<long> values(length);
    for (int i = 0; i < length; ++i)
        values[i] = long{i} * (rank + 1);
    MPI_Allreduce(MPI_IN_PLACE, values.data(), length, MPI_LONG, MPI_SUM, MPI_COMM_WORLD);
    for (int i = 0; i < length; ++i) {
        if (values[i] != long{i} * ranks * (ranks + 1) / 2)
            return false;
    }
    return true;
}

} // namespace

int main(int argc, char** argv)
{
    int rank = 0;
    int ranks = 0;
    MPI_Init(&argc, &argv);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    MPI_Comm_size(MPI_COMM_WORLD, &ranks);
    for (const int length : {2, 1000, 300'000}) {
        if (!sums_correctly(rank, ranks, length)) {
            std::fprintf(stderr, "allreduce: rank %d has a wrong sum of %d values\n", rank, length);
            MPI_Abort(MPI_COMM_WORLD, 1);
        }
    }
    std::printf("rank %d of %d has the right sums\n", rank, ranks);
    return MPI_Finalize();
}

// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
// Regions on a dma-buf, exported by udmabuf from a memfd.
#include "features/operations.h"
#include "support/fixture.h"

#include <fcntl.h>
#include <linux/dma-heap.h>
#include <sys/ioctl.h>
#include <unistd.h>

namespace verbs {
namespace {

struct DmaBuf : Connected {
    static constexpr size_t size = 8 * page;
    static constexpr uint64_t iova = 0x70000000;

    ~DmaBuf() override
    {
        close(buffer);
        close(memfd);
    }

    [[nodiscard]] ibv_mr* try_register(uint64_t offset, size_t length, int fd) const
    {
        return ibv_reg_dmabuf_mr(far.pd(), offset, length, iova + offset % page, fd, full_access);
    }

    int memfd = memfd_create("exported", MFD_ALLOW_SEALING);
    int buffer = export_dmabuf(memfd, size);
};

TEST_F(DmaBuf, WriteIsSeenThroughTheMemfd)
{
    constexpr size_t offset = page + 100;
    constexpr size_t length = 3 * page + 1;
    const auto region = own(try_register(offset, length, buffer), "ibv_reg_dmabuf_mr");
    fill(client.memory.bytes(0, length), 1);
    ASSERT_EQ(transfer(client, IBV_WR_RDMA_WRITE, {iova + 100, region->rkey}, length), IBV_WC_SUCCESS);
    EXPECT_EQ(transfer(client, IBV_WR_RDMA_WRITE, {iova + 101, region->rkey}, length), IBV_WC_REM_ACCESS_ERR);

    std::vector<uint8_t> copy(size);
    const Bytes file{copy};
    ASSERT_EQ(pread(memfd, file.data(), size, 0), size);
    EXPECT_TRUE(holds(file.subspan(offset, length), 1));
    EXPECT_TRUE(is_zero(file.first(offset)) && is_zero(file.subspan(offset + length)));
}

TEST_F(DmaBuf, RegionOutlivesBothDescriptors)
{
    fill(Mapping(size, memfd).bytes(0, size), 1);
    const auto region = own(try_register(0, size, buffer), "ibv_reg_dmabuf_mr");
    close(std::exchange(buffer, -1));
    close(std::exchange(memfd, -1));
    ASSERT_EQ(transfer(client, IBV_WR_RDMA_READ, {iova, region->rkey}, size), IBV_WC_SUCCESS);
    EXPECT_TRUE(holds(client.memory.bytes(0, size), 1));
}

TEST_F(DmaBuf, Refusals)
{
    EXPECT_EQ(refusal(try_register(1, size, buffer)), EINVAL);
    EXPECT_EQ(refusal(try_register(~uint64_t{page - 1}, 2 * page, buffer)), EINVAL);
    EXPECT_EQ(refusal(try_register(0, 0, buffer)), EINVAL);
    EXPECT_EQ(refusal(try_register(0, size, memfd)), EINVAL);
    EXPECT_EQ(refusal(try_register(0, size, -1)), EBADF);
    EXPECT_EQ(refusal(ibv_reg_dmabuf_mr(far.pd(), 0, size, ~uint64_t{page - 1}, buffer, full_access)),
              EINVAL);
}

TEST_F(DmaBuf, ReadOnlyBufferGetsNoWriteRight)
{
    const int heap = open("/dev/dma_heap/system", O_RDONLY);
    dma_heap_allocation_data request{.len = size, .fd_flags = O_RDONLY};
    ASSERT_EQ(ioctl(heap, DMA_HEAP_IOCTL_ALLOC, &request), 0);
    const auto fd = static_cast<int>(request.fd);
    EXPECT_EQ(refusal(try_register(0, size, fd)), EACCES);
    EXPECT_TRUE(Owned<ibv_mr>(ibv_reg_dmabuf_mr(far.pd(), 0, size, iova, fd, IBV_ACCESS_REMOTE_READ)));
    close(fd);
    close(heap);
}

} // namespace
} // namespace verbs

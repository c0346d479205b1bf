// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
// A failed queue pair says why in `rdma resource show qp -dd`, as docs/troubleshooting.md promises.
#include "support/fixture.h"

#include <cstdio>

namespace verbs {
namespace {

using Diagnosis = TwoDevices;
using testing::IsSubstring;

std::string details(const QueuePair& qp)
{
    const std::string command = "rdma -dd resource show qp link " +
                                std::string(qp.get()->context->device->name) + "/1 lqpn " +
                                std::to_string(qp.number());
    const std::unique_ptr<FILE, int (*)(FILE*)> output(popen(command.c_str(), "r"), pclose);
    std::string text(4096, '\0');
    text.resize(output ? std::fread(text.data(), 1, text.size(), output.get()) : 0);
    return text;
}

TEST_F(Diagnosis, NoReceivePosted)
{
    const Connection ends(near, far, {}, {.rnr_retries = 1});
    const uint64_t before = far.counter("send_rnr_err");
    ASSERT_EQ(ends.client.execute({}), IBV_WC_RNR_RETRY_EXC_ERR);
    EXPECT_PRED_FORMAT2(IsSubstring, "peer has no receive posted", details(ends.client.qp));
    EXPECT_GT(far.counter("send_rnr_err"), before);
}

TEST_F(Diagnosis, RegionWithoutRemoteWrite)
{
    const Connection ends(near, far);
    const Region local_only(far.pd(), 4096, IBV_ACCESS_LOCAL_WRITE);
    const uint64_t before = far.counter("refused_rights");
    ASSERT_EQ(ends.client.execute({.opcode = IBV_WR_RDMA_WRITE,
                                   .local = {ends.client.memory.sge(0, 8)},
                                   .remote = local_only.remote()}),
              IBV_WC_REM_ACCESS_ERR);
    EXPECT_PRED_FORMAT2(IsSubstring, "peer refused the key, rights or range", details(ends.client.qp));
    EXPECT_PRED_FORMAT2(IsSubstring, "region does not grant remote write", details(ends.server.qp));
    EXPECT_EQ(far.counter("refused_rights"), before + 1);
}

} // namespace
} // namespace verbs

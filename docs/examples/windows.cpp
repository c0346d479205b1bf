// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
// Lends a peer 64 bytes of a private buffer through a type 2 memory window, then takes them back.
#include "example.h"

using namespace verbs;

static void lend_and_revoke(const Device& near, const Device& far)
{
    const Connection connection{near, far};
    const Endpoint& borrower = connection.client;
    const Endpoint& owner = connection.server;

    // The region itself grants no remote access.
    const Region buffer{far.pd(), 4096, IBV_ACCESS_LOCAL_WRITE | IBV_ACCESS_MW_BIND};
    const auto window = own(ibv_alloc_mw(far.pd(), IBV_MW_TYPE_2), "ibv_alloc_mw");
    const Remote lent{buffer.remote(1024).address, ibv_inc_rkey(window->rkey)};

    ibv_send_wr bind{.opcode = IBV_WR_BIND_MW, .send_flags = IBV_SEND_SIGNALED};
    bind.bind_mw = {window.get(), lent.key, {buffer.get(), lent.address, 64, IBV_ACCESS_REMOTE_WRITE}};
    ibv_send_wr* refused = nullptr;
    check(ibv_post_send(owner.qp.get(), &bind, &refused), "ibv_post_send");
    require_success(owner.cq.wait());

    const auto write = [&](const char* text) {
        const ibv_wc_status status =
            borrower.execute({.opcode = IBV_WR_RDMA_WRITE, .local = {stage(borrower, text)}, .remote = lent});
        std::printf("WRITE \"%s\": %s; the buffer holds \"%s\"\n", text, ibv_wc_status_str(status),
                    reinterpret_cast<const char*>(&buffer.bytes()[1024]));
        return status;
    };

    expect(write("in time") == IBV_WC_SUCCESS, "the window to be open");
    expect(owner.execute({.opcode = IBV_WR_LOCAL_INV, .immediate = lent.key}) == IBV_WC_SUCCESS,
           "the invalidation to succeed");
    std::puts("the owner invalidates the window");
    expect(write("too late") == IBV_WC_REM_ACCESS_ERR, "the window to be closed");
}

int main(int argc, char** argv)
{
    return run_example(argc, argv, lend_and_revoke);
}

// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
// Sends a datagram through an address handle, and shows that a handle serves only its own PD.
#include "example.h"

using namespace verbs;

static void send_by_handle(const Device& near, const Device& far)
{
    const Listener receiver{far};
    const Endpoint sender{near, {.type = IBV_QPT_UD}};
    sender.qp.connect({});

    const auto send_through = [&](ibv_pd* pd) {
        ibv_ah_attr route = near.route_to(far.gid());
        const auto handle = own(ibv_create_ah(pd, &route), "ibv_create_ah");
        return sender.execute(
            {.local = {stage(sender, "hello")}, .ah = handle.get(), .destination = receiver.qp.number()});
    };

    expect(send_through(near.pd()) == IBV_WC_SUCCESS, "the send to succeed");
    std::printf("a handle of the QP's own PD delivers \"%s\"\n", receiver.message().c_str());

    const auto other_pd = own(ibv_alloc_pd(near.context()), "ibv_alloc_pd");
    const ibv_wc_status status = send_through(other_pd.get());
    std::printf("a handle of another PD gives: %s\n", ibv_wc_status_str(status));
    expect(status == IBV_WC_LOC_QP_OP_ERR, "the send to be refused");
}

int main(int argc, char** argv)
{
    return run_example(argc, argv, send_by_handle);
}

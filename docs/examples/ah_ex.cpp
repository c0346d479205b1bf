// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
// Reaches three queue pairs through three AH_EX handles, without naming a QP in any send.
#include "example.h"

#include <infiniband/rxedv.h>

using namespace verbs;

static void send_to_each(const Device& near, const Device& far)
{
    const Endpoint sender{near, {.type = IBV_QPT_UD}};
    sender.qp.connect({});

    for (const char* text : {"one", "two", "three"}) {
        const Listener receiver{far};
        ibv_ah_attr route = near.route_to(far.gid());
        rxedv_ah_init_attr peer{.remote_qpn = receiver.qp.number()};
        const auto handle = own(rxedv_create_ah(near.pd(), &route, &peer), "rxedv_create_ah");

        sender.qp.post(
            {.local = {stage(sender, text)}, .ah = handle.get(), .destination = RXEDV_QPN_FROM_AH});
        require_success(sender.cq.wait());
        expect(receiver.message() == text, "the message at the handle's QP");
        std::printf("the handle for QP %#x delivers \"%s\"\n", receiver.qp.number(), text);
    }
}

int main(int argc, char** argv)
{
    return run_example(argc, argv, send_to_each);
}

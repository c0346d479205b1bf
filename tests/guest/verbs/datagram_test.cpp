// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
// What a datagram's receiver learns about its network header, and multicast.
#include "support/fixture.h"

#include <arpa/inet.h>
#include <netinet/ip.h>

#include <cstring>

namespace verbs {
namespace {

struct Datagram : TwoDevices {
    static constexpr size_t length = 301;
    static constexpr uint32_t every_member = 0xffffff;

    // A datagram queue pair with two receives posted.
    struct Receiver : Endpoint {
        explicit Receiver(const Device& device) : Endpoint(device, {.type = IBV_QPT_UD})
        {
            qp.connect({});
            qp.post_receive({memory.sge(0, grh_size + length)});
            qp.post_receive({memory.sge(0, grh_size + length)});
        }

        [[nodiscard]] bool gets_one_copy() const
        {
            return cq.wait().status == IBV_WC_SUCCESS && holds(memory.bytes(grh_size, length), 1) &&
                   !cq.try_wait(moment);
        }
    };

    [[nodiscard]] bool ipv4() const { return near.gid().global.subnet_prefix == 0; }

    [[nodiscard]] ibv_gid group() const
    {
        ibv_gid gid{};
        inet_pton(AF_INET6, ipv4() ? "::ffff:239.1.2.3" : "ff0e::1:2:3", gid.raw);
        return gid;
    }

    void send(const ibv_gid& gid, uint32_t destination) const
    {
        ibv_ah_attr route = near.route_to(gid);
        const auto ah = own(ibv_create_ah(near.pd(), &route), "ibv_create_ah");
        fill(sender.memory.bytes(4096, length), 1);
        ASSERT_EQ(
            sender.execute(
                {.local = {sender.memory.sge(4096, length)}, .ah = ah.get(), .destination = destination}),
            IBV_WC_SUCCESS);
    }

    Receiver sender{near};
};

// The ones' complement sum of a header, which is 0xffff if its checksum is right.
uint32_t checksum(Bytes header)
{
    uint32_t sum = 0;
    for (size_t i = 0; i < header.size(); i += 2)
        sum += header[i] << 8 | header[i + 1];
    while (sum > 0xffff)
        sum = (sum & 0xffff) + (sum >> 16);
    return sum;
}

TEST_F(Datagram, ReceiveHasAValidNetworkHeader)
{
    const Receiver receiver(far);
    send(far.gid(), receiver.qp.number());
    ibv_wc received = receiver.cq.wait();
    ASSERT_EQ(received.status, IBV_WC_SUCCESS);
    EXPECT_EQ(received.byte_len, grh_size + length);
    EXPECT_EQ(received.src_qp, sender.qp.number());
    EXPECT_NE(received.wc_flags & IBV_WC_GRH, 0U);
    EXPECT_TRUE(holds(receiver.memory.bytes(grh_size, length), 1));
    if (ipv4()) {
        EXPECT_EQ(checksum(receiver.memory.bytes(grh_size - sizeof(iphdr), sizeof(iphdr))), 0xffffU);
    }

    ibv_ah_attr reply{};
    auto* grh = reinterpret_cast<ibv_grh*>(receiver.memory.bytes().data());
    ASSERT_EQ(ibv_init_ah_from_wc(far.context(), port, &received, grh, &reply), 0);
    EXPECT_EQ(std::memcmp(&reply.grh.dgid, &near.gid(), sizeof(ibv_gid)), 0);
}

TEST_F(Datagram, ServiceLevelTellsThePacketTypeAsUcxExpects)
{
    const Receiver receiver(far);
    send(far.gid(), receiver.qp.number());
    EXPECT_EQ(receiver.cq.wait().sl, ipv4() ? 2 : 1);
}

TEST_F(Datagram, MulticastReachesEachMemberOnce)
{
    const ibv_gid gid = group();
    const std::array<Receiver, 3> members{Receiver(near), Receiver(far), Receiver(far)};
    const Receiver outsider(far);
    for (const Receiver& member : members)
        ASSERT_EQ(ibv_attach_mcast(member.qp.get(), &gid, 0), 0);

    send(gid, every_member);
    for (const Receiver& member : members) {
        EXPECT_TRUE(member.gets_one_copy());
        ASSERT_EQ(ibv_detach_mcast(member.qp.get(), &gid, 0), 0);
    }
    EXPECT_FALSE(outsider.cq.poll());

    send(gid, every_member);
    for (const Receiver& member : members)
        EXPECT_FALSE(member.cq.try_wait(moment));
}

} // namespace
} // namespace verbs

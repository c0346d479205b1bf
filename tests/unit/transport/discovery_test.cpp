// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
// Two of our ends find each other out and offload, and any other peer gets standard packets.
#include "unit/fixture.h"

namespace native {
namespace {

bool is_offloaded(const Sent& packet)
{
    return packet.envelope.udp_checksum != 0;
}

class Discovery : public Connected {
protected:
    // How many packets of a WRITE and its ACK had the offloaded form.
    u64 offloaded_in_a_write()
    {
        link.log.clear();
        EXPECT_TRUE(does(wr::write(a.at(0, 5000), b.at(0, 5000))));
        return std::count_if(link.log.begin(), link.log.end(), is_offloaded);
    }

    void discover()
    {
        EXPECT_TRUE(does(wr::write(a.at(0, 8), b.at(0, 8))));
        world.settle();
    }
};

TEST_F(Discovery, NeitherEndSpeaksBeforeTheFirstRequest)
{
    b.qp.receive(b.at(0, 8));
    world.run_for(2 * second);
    EXPECT_TRUE(link.hellos.empty());

    link.conditions.delay = 5 * ms;
    a.qp.post(wr::send(a.at(0, 8)));
    world.run_for(4 * ms);
    ASSERT_EQ(link.hellos.size(), 1U);
    EXPECT_EQ(link.hellos[0].qpn, b.qp.number());
}

TEST_F(Discovery, TheFirstMessageDoesNotWaitAndLaterOnesAreOffloaded)
{
    a.qp.post(wr::write(a.at(0, 8), b.at(0, 8)));
    ASSERT_EQ(link.log.size(), 1U);
    EXPECT_FALSE(is_offloaded(link.log[0]));
    EXPECT_TRUE(succeeds(a.cq));
    world.settle();
    EXPECT_EQ(offloaded_in_a_write(), 6U);
    EXPECT_TRUE(a.qp.status().offloads && b.qp.status().offloads);
}

TEST_F(Discovery, TheOffloadedFormSurvivesANicThatFixesTheIds)
{
    link.conditions.fixed_ids = true;
    discover();
    EXPECT_EQ(offloaded_in_a_write(), 6U);
    EXPECT_EQ(right.count(RXE_COUNT_drop_icrc), 0U);
}

TEST_F(Discovery, APathThatDropsChecksumsNeverGetsData)
{
    link.conditions.drops_checksums = true;
    for (u32 round = 0; round < 10; round++) {
        world.run_for(100 * ms);
        EXPECT_EQ(offloaded_in_a_write(), 0U);
    }
    EXPECT_EQ(left.count(RXE_COUNT_retransmitted_pkts), 0U);
}

TEST_F(Discovery, BothEndsFallBackWhenThePathChangesAndReturnLater)
{
    discover();
    link.conditions.drops_checksums = true;
    EXPECT_TRUE(does(wr::read(a.at(0, 5000), b.at(0, 5000))));
    EXPECT_EQ(offloaded_in_a_write(), 0U);

    link.conditions.drops_checksums = false;
    world.run_for(2 * second);
    offloaded_in_a_write();
    world.settle();
    const u64 offloaded = offloaded_in_a_write();
    EXPECT_EQ(offloaded, link.log.size());
}

TEST_F(Discovery, APathThatDropsOnlyOffloadedBurstsLeadsToAFallBackToo)
{
    discover();
    link.conditions.drops_offloaded_bursts = true;
    EXPECT_TRUE(does(wr::write(a.at(0, 50000), b.at(0, 50000))));
    EXPECT_LE(left.count(RXE_COUNT_ack_timeouts), 8U);
}

TEST_F(Discovery, ALostOfferIsRepeated)
{
    link.conditions.drops_hellos = true;
    discover();
    link.conditions.drops_hellos = false;
    world.run_for(30 * ms);
    EXPECT_EQ(offloaded_in_a_write(), 0U);
    world.settle();
    EXPECT_EQ(offloaded_in_a_write(), 6U);
}

TEST_F(Discovery, AResetForgetsThePeer)
{
    discover();
    link.conditions.drops_hellos = true;
    reconnect();
    discover();
    EXPECT_EQ(offloaded_in_a_write(), 0U);
}

TEST_F(Discovery, OnlyAPeerOfOursGetsEcnCapablePacketsUnasked)
{
    discover();
    offloaded_in_a_write();
    EXPECT_EQ(link.log.at(0).envelope.traffic_class, 2);
    EXPECT_EQ(link.sent(op::ack).at(0).envelope.traffic_class, 0);

    link.conditions.drops_hellos = true;
    for (const u8 traffic_class : {0, 1, 2}) {
        reconnect({.traffic_class = traffic_class});
        discover();
        offloaded_in_a_write();
        EXPECT_EQ(link.log.at(0).envelope.traffic_class, traffic_class);
    }
}

TEST_F(Discovery, AnIdleQpLetsTheHostRestAndStaysSilent)
{
    EXPECT_TRUE(does(wr::write(a.at(0, 8), b.at(0, 8))));
    world.run_for(2 * second);
    EXPECT_EQ(a.qp.rests, 1U);
    const u64 runs = a.qp.runs;
    world.run_for(60 * second);
    EXPECT_EQ(a.qp.runs, runs);
}

class StandardPeer : public Scripted {
protected:
    static Packet hello(const Bytes& payload)
    {
        return {.opcode = op::hello, .version = 1, .payload = payload};
    }
};

TEST_F(StandardPeer, SeesThreeOffersAtMostAndOnlyStandardPackets)
{
    for (u32 n = 0; n < 50; n++) {
        EXPECT_TRUE(acknowledged(rdma(op::write_only, first_psn + n, 0, 0)));
        world.run_for(300 * ms);
    }
    ASSERT_EQ(link.hellos.size(), 3U);
    for (const Sent& offer : link.hellos) {
        EXPECT_EQ(std::tuple(offer.version, is_offloaded(offer)), std::tuple(1, false));
        EXPECT_EQ(part(offer.payload, 0, 6), (Bytes{'r', 'x', 'e', '+', 1, 0}));
    }
}

TEST_F(StandardPeer, ALaterVersionWithoutOurFeaturesGetsAReplyAndNoProbe)
{
    link.hellos.clear();
    deliver(hello({'r', 'x', 'e', '+', 9, 0, 0x80, 0, 1, 2, 3, 4}));
    ASSERT_EQ(link.hellos.size(), 1U);
    EXPECT_EQ(link.hellos[0].payload.at(5), 1);
}

TEST_F(StandardPeer, AnotherManufacturersPacketIsACountedDrop)
{
    EXPECT_TRUE(drops(frame_of(hello({'e', 'l', 's', 'e', 1, 0, 0, 3})), RXE_COUNT_drop_malformed));
    EXPECT_TRUE(drops(frame_of(hello({'r', 'x', 'e', '+'})), RXE_COUNT_drop_malformed));
}

TEST_F(StandardPeer, EachResponseHasTheMsnOfItsOwnRequest)
{
    for (u32 n = 0; n < 3; n++)
        link.inject(frame_of(rdma(op::read, first_psn + n, 64 * n, 8)));
    std::vector<u32> msns;
    for (const Sent& response : answers())
        msns.push_back(response.msn);
    EXPECT_EQ(msns, (std::vector<u32>{1, 2, 3}));
}

} // namespace
} // namespace native

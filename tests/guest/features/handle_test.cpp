// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
// Address handles by number, and AH_EX through the bare ioctl, with WQEs written straight into the ring.
#include "features/operations.h"
#include "support/fixture.h"
#include "support/rings.h"
#include "uapi/rxe_ioctl.h"

#include <rdma/ib_user_ioctl_cmds.h>
#include <rdma/rdma_user_ioctl_cmds.h>
#include <sys/ioctl.h>

#include <array>
#include <cstring>

namespace verbs {
namespace {

// The ioctl's header ends in a flexible array of attributes.
int call(const Device& device, uint16_t method, std::span<ib_uverbs_attr> attributes)
{
    std::vector<uint64_t> buffer((sizeof(ib_uverbs_ioctl_hdr) + attributes.size_bytes()) / sizeof(uint64_t));
    auto* header = reinterpret_cast<ib_uverbs_ioctl_hdr*>(buffer.data());
    header->length = buffer.size() * sizeof(uint64_t);
    header->object_id = UVERBS_OBJECT_AH;
    header->method_id = method;
    header->num_attrs = attributes.size();
    header->driver_id = RDMA_DRIVER_RXE;
    std::memcpy(header->attrs, attributes.data(), attributes.size_bytes());
    if (ioctl(device.context()->cmd_fd, RDMA_VERBS_IOCTL, header) != 0)
        return errno;
    std::memcpy(attributes.data(), header->attrs, attributes.size_bytes());
    return 0;
}

struct AddressHandle : TwoDevices {
    static constexpr uint32_t qpn_from_handle = 1;

    // Sends one datagram, to the address that `address` puts in the WQE.
    template <typename Address>
    ibv_wc_status send(uint64_t seed, Address address)
    {
        rxe_send_wqe& wqe = slot(sent++);
        const ibv_sge source = sender.memory.sge(0, DatagramPeer::length);
        fill(sender.memory.bytes(0, source.length), seed);
        wqe.wr.opcode = IBV_WR_SEND;
        wqe.wr.send_flags = IBV_SEND_SIGNALED;
        wqe.wr.wr.ud.remote_qkey = qkey;
        wqe.dma.num_sge = 1;
        wqe.dma.sge[0] = {source.addr, source.length, source.lkey};
        address(wqe.wr.wr.ud);
        ring->producer_index = sent;
        EXPECT_TRUE(ring_doorbell(sender.qp));
        return sender.cq.wait().status;
    }

    ibv_wc_status send_by_number(uint64_t seed, uint32_t number, uint32_t qpn, uint32_t flags = 0)
    {
        return send(seed, [&](auto& datagram) {
            datagram.ah_num = number;
            datagram.remote_qpn = qpn;
            datagram.pad[0] = flags;
        });
    }

    // The provider keeps a handle's number to itself, but writes it into each WQE.
    [[nodiscard]] uint32_t number_of(ibv_ah* handle)
    {
        EXPECT_EQ(sender.send(handle, receivers[0].qp.number(), 9), IBV_WC_SUCCESS);
        EXPECT_TRUE(receivers[0].receives(9));
        return slot(sent++).wr.wr.ud.ah_num;
    }

    [[nodiscard]] rxe_send_wqe& slot(uint32_t index) const
    {
        return *reinterpret_cast<rxe_send_wqe*>(&ring->data[index << ring->log2_elem_size]);
    }

    [[nodiscard]] rxe_queue_buf* new_send_ring() const
    {
        for (rxe_queue_buf* each : mapped_rings()) {
            if (!older_rings.contains(each) && (1U << each->log2_elem_size) >= sizeof(rxe_send_wqe))
                return each;
        }
        throw std::runtime_error("the queue pair mapped no send ring");
    }

    std::array<DatagramPeer, 3> receivers{DatagramPeer{far}, DatagramPeer{far}, DatagramPeer{far}};
    std::set<rxe_queue_buf*> older_rings = mapped_rings();
    DatagramPeer sender{near};
    rxe_queue_buf* ring = new_send_ring();
    uint32_t sent = 0;
};

TEST_F(AddressHandle, NumberNamesTheStoredAddress)
{
    const auto handle = new_handle(near, far.gid());
    const uint32_t number = number_of(handle.get());
    ASSERT_NE(number, 0);
    ASSERT_EQ(send_by_number(1, number, receivers[1].qp.number()), IBV_WC_SUCCESS);
    EXPECT_TRUE(receivers[1].receives(1));
}

TEST_F(AddressHandle, NoAddressIsTakenFromTheRing)
{
    const auto inline_address = [&](auto& datagram) {
        datagram.remote_qpn = receivers[0].qp.number();
        datagram.av.port_num = port;
        datagram.av.grh.sgid_index = near.route_to(far.gid()).grh.sgid_index;
        datagram.av.grh.hop_limit = 64;
        std::memcpy(&datagram.av.grh.dgid, &far.gid(), sizeof(ibv_gid));
    };
    EXPECT_EQ(send(1, inline_address), IBV_WC_LOC_QP_OP_ERR);
}

// Providers before rdma-core 39 leave no room for the handle's number.
TEST_F(AddressHandle, AProviderThatTakesNoNumberGetsNoHandle)
{
    ib_uverbs_create_ah command{.pd_handle = near.pd()->handle};
    command.attr.port_num = port;
    command.attr.is_global = 1;
    command.attr.grh.sgid_index = near.route_to(far.gid()).grh.sgid_index;
    command.attr.grh.hop_limit = 64;
    std::memcpy(command.attr.grh.dgid, &far.gid(), sizeof(ibv_gid));
    std::array<uint32_t, 3> response{}; // the core's handle, and then ours
    command.response = reinterpret_cast<uintptr_t>(response.data());

    constexpr uint32_t create = IB_USER_VERBS_CMD_CREATE_AH;
    EXPECT_EQ(write_command(near.context(), create, &command, sizeof command, 1), EINVAL);
    ASSERT_EQ(write_command(near.context(), create, &command, sizeof command, response.size()), 0);
    const ib_uverbs_destroy_ah destroy{response[0]};
    EXPECT_EQ(write_command(near.context(), IB_USER_VERBS_CMD_DESTROY_AH, &destroy, sizeof destroy, 0), 0);
}

TEST_F(AddressHandle, MadeUpNumber)
{
    EXPECT_EQ(send_by_number(1, 0xdeadbeef, receivers[0].qp.number()), IBV_WC_LOC_QP_OP_ERR);
}

TEST_F(AddressHandle, StaleNumberDoesNotNameItsSuccessor)
{
    const uint32_t stale = number_of(new_handle(near, far.gid()).get());
    const auto successor = new_handle(near, far.gid());
    EXPECT_EQ(send_by_number(1, stale, receivers[0].qp.number()), IBV_WC_LOC_QP_OP_ERR);
    EXPECT_FALSE(receivers[0].cq.try_wait(moment));
}

TEST_F(AddressHandle, HandleOfAnotherDomain)
{
    const auto other = own(ibv_alloc_pd(near.context()), "ibv_alloc_pd");
    const auto foreign = new_handle(near, far.gid(), other.get());
    EXPECT_EQ(sender.send(foreign.get(), receivers[0].qp.number(), 1), IBV_WC_LOC_QP_OP_ERR);
    EXPECT_FALSE(receivers[0].cq.try_wait(moment));
}

TEST_F(AddressHandle, PlainHandleHasNoQueuePairNumber)
{
    const auto handle = new_handle(near, far.gid());
    EXPECT_EQ(send_by_number(1, number_of(handle.get()), receivers[0].qp.number(), qpn_from_handle),
              IBV_WC_LOC_QP_OP_ERR);
    EXPECT_FALSE(receivers[0].cq.try_wait(moment));
}

TEST_F(AddressHandle, MessageOverTheMtuCompletesAndSendsNothing)
{
    const auto handle = new_handle(near, far.gid());
    const size_t mtu = size_t{128} << near.port_attributes().active_mtu;
    EXPECT_EQ(sender.execute({.local = {sender.memory.sge(0, mtu + 1)},
                              .ah = handle.get(),
                              .destination = receivers[0].qp.number()}),
              IBV_WC_SUCCESS);
    EXPECT_FALSE(receivers[0].cq.try_wait(moment));
}

// A well-formed request, for a test to spoil.
struct AhEx : AddressHandle {
    AhEx()
    {
        const ibv_ah_attr route = near.route_to(far.gid());
        address.attr = {
            .grh = {.sgid_index = route.grh.sgid_index, .hop_limit = 64}, .is_global = 1, .port_num = port};
        std::memcpy(address.attr.grh.dgid, &far.gid(), sizeof(ibv_gid));
        address.remote_qpn = receivers[0].qp.number();
    }

    int create(uint16_t method) { return call(near, method, attributes); }

    [[nodiscard]] int destroy() const
    {
        ib_uverbs_attr handle{.attr_id = UVERBS_ATTR_DESTROY_AH_HANDLE, .data = attributes[0].data};
        return call(near, UVERBS_METHOD_AH_DESTROY, {&handle, 1});
    }

    struct {
        rxe_ah_ex_address known;
        uint32_t tail;
    } longer{};
    rxe_ah_ex_address& address = longer.known;
    rxe_create_ah_resp response{};
    std::vector<ib_uverbs_attr> attributes{
        {.attr_id = RXE_ATTR_AH_EX_HANDLE},
        {.attr_id = RXE_ATTR_AH_EX_PD, .data = near.pd()->handle},
        {.attr_id = RXE_ATTR_AH_EX_ADDRESS, .len = 36, .data = reinterpret_cast<uintptr_t>(&longer)},
        {.attr_id = UVERBS_ATTR_UHW_OUT,
         .len = sizeof response,
         .data = reinterpret_cast<uintptr_t>(&response)},
    };
};

struct AhExMethod : AhEx, testing::WithParamInterface<uint16_t> {
    // A PD cannot be freed while it has a handle, so freeing it shows that nothing was left behind.
    void expect_refused(int error)
    {
        ibv_pd* pd = own(ibv_alloc_pd(near.context()), "ibv_alloc_pd").release();
        attributes.at(1).data = pd->handle;
        EXPECT_EQ(create(GetParam()), error);
        EXPECT_EQ(ibv_dealloc_pd(pd), 0);
    }
};

INSTANTIATE_TEST_SUITE_P(, AhExMethod, testing::Values(1, 0x1000), testing::PrintToStringParamName());

TEST_P(AhExMethod, OneSenderReachesThreeQueuePairsThroughThreeHandles)
{
    std::vector<uint32_t> numbers;
    for (const DatagramPeer& receiver : receivers) {
        address.remote_qpn = receiver.qp.number();
        ASSERT_EQ(create(GetParam()), 0);
        numbers.push_back(response.ah_num);
    }
    for (size_t i = 0; i < receivers.size(); ++i)
        ASSERT_EQ(send_by_number(i, numbers[i], receivers[0].qp.number(), qpn_from_handle), IBV_WC_SUCCESS);
    for (size_t i = 0; i < receivers.size(); ++i)
        EXPECT_TRUE(receivers.at(i).receives(i));
}

TEST_P(AhExMethod, IsAnOrdinaryHandleToo)
{
    ASSERT_EQ(create(GetParam()), 0);
    ASSERT_EQ(send_by_number(1, response.ah_num, receivers[2].qp.number()), IBV_WC_SUCCESS);
    EXPECT_TRUE(receivers[2].receives(1));
    ASSERT_EQ(destroy(), 0);
    EXPECT_EQ(send_by_number(2, response.ah_num, 0, qpn_from_handle), IBV_WC_LOC_QP_OP_ERR);
}

TEST_P(AhExMethod, HoldsItsDomain)
{
    const auto pd = own(ibv_alloc_pd(near.context()), "ibv_alloc_pd");
    attributes[1].data = pd->handle;
    ASSERT_EQ(create(GetParam()), 0);
    ASSERT_EQ(ibv_dealloc_pd(pd.get()), EBUSY);
    EXPECT_EQ(destroy(), 0);
}

TEST_P(AhExMethod, LongerStructNeedsAZeroTail)
{
    attributes[2].len = sizeof longer;
    EXPECT_EQ(create(GetParam()), 0);
    longer.tail = 1;
    expect_refused(EOPNOTSUPP);
}

TEST_P(AhExMethod, ShortStruct)
{
    attributes[2].len = 35;
    expect_refused(EINVAL);
}

TEST_P(AhExMethod, BadPort)
{
    for (const uint8_t number : {0, 2}) {
        address.attr.port_num = number;
        expect_refused(EINVAL);
    }
}

TEST_P(AhExMethod, BadGidIndex)
{
    for (const uint8_t index : {15, 255}) {
        address.attr.grh.sgid_index = index;
        expect_refused(EINVAL);
    }
}

TEST_P(AhExMethod, NoGrh)
{
    address.attr.is_global = 0;
    expect_refused(EINVAL);
}

TEST_P(AhExMethod, ReservedBytes)
{
    for (const size_t offset : {23, 31}) {
        uint8_t& reserved = reinterpret_cast<uint8_t*>(&address)[offset];
        reserved = 1;
        expect_refused(EINVAL);
        reserved = 0;
    }
}

TEST_P(AhExMethod, QueuePairNumberOver24Bits)
{
    address.remote_qpn = 0xffffff;
    EXPECT_EQ(create(GetParam()), 0);
    for (const uint32_t number : {0x1000000U, 0xffffffffU}) {
        address.remote_qpn = number;
        expect_refused(EINVAL);
    }
}

TEST_P(AhExMethod, MissingAttribute)
{
    attributes.erase(attributes.begin() + 2);
    expect_refused(EINVAL);
}

TEST_P(AhExMethod, ResponseThatCannotBeWritten)
{
    attributes[3].data = 8;
    expect_refused(EFAULT);
}

} // namespace
} // namespace verbs

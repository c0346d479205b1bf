// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
/* A link's lifetime: however it ends, it lets go of its netdev. */
#include <kunit/test.h>
#include <linux/delay.h>
#include <linux/etherdevice.h>
#include <linux/rtnetlink.h>

#include "rxe.h"

#define LINK_NAME "kunit0"

static netdev_tx_t discard(struct sk_buff *skb, struct net_device *netdev)
{
	dev_kfree_skb_any(skb);
	return NETDEV_TX_OK;
}

static const struct net_device_ops sink_ops = { .ndo_start_xmit = discard };

static int add_netdev(struct kunit *test)
{
	struct net_device *netdev = alloc_netdev(0, "sink%d", NET_NAME_ENUM, ether_setup);

	KUNIT_ASSERT_NOT_NULL(test, netdev);
	test->priv = netdev;
	netdev->netdev_ops = &sink_ops;
	eth_hw_addr_random(netdev);
	return register_netdev(netdev);
}

static void remove_netdev(struct kunit *test)
{
	struct net_device *netdev = test->priv;

	if (netdev && netdev->reg_state == NETREG_REGISTERED)
		unregister_netdev(netdev);
	if (netdev)
		free_netdev(netdev);
}

static struct rxe_dev *create_device(struct kunit *test)
{
	struct rxe_dev *dev = rxe_device_create(test->priv, &init_net);

	KUNIT_ASSERT_NOT_ERR_OR_NULL(test, dev);
	return dev;
}

static struct rxe_dev *add_link(struct kunit *test)
{
	struct rxe_dev *dev = create_device(test);

	KUNIT_ASSERT_EQ(test, ib_register_device(&dev->ib, LINK_NAME, NULL), 0);
	return dev;
}

static bool has_link(struct net_device *netdev)
{
	struct ib_device *found = ib_device_get_by_netdev(netdev, RDMA_DRIVER_RXE);

	if (found)
		ib_device_put(found);
	return found;
}

/* The core's GID work holds the netdev for a moment after each of its events. */
static void expect_references(struct kunit *test, int at_most)
{
	unsigned long deadline = jiffies + 30 * HZ;

	while (netdev_refcnt_read(test->priv) > at_most && time_before(jiffies, deadline))
		msleep(20);
	KUNIT_EXPECT_LE(test, netdev_refcnt_read(test->priv), at_most);
}

static void an_unregistered_device_lets_go(struct kunit *test)
{
	int before = netdev_refcnt_read(test->priv);
	struct rxe_dev *dev = create_device(test);

	ib_dealloc_device(&dev->ib);
	expect_references(test, before);
}

static void a_taken_name_leaves_nothing(struct kunit *test)
{
	int before = netdev_refcnt_read(test->priv);
	struct rxe_dev *dev = create_device(test);

	KUNIT_ASSERT_EQ(test, ib_register_device(&dev->ib, "rxe0", NULL), -ENFILE);
	ib_dealloc_device(&dev->ib);
	KUNIT_EXPECT_FALSE(test, has_link(test->priv));
	expect_references(test, before);
}

static void a_deleted_link_lets_go(struct kunit *test)
{
	int before = netdev_refcnt_read(test->priv);
	struct rxe_dev *dev = add_link(test);

	KUNIT_EXPECT_TRUE(test, has_link(test->priv));
	ib_unregister_device(&dev->ib);
	KUNIT_EXPECT_FALSE(test, has_link(test->priv));
	expect_references(test, before);
}

static void a_link_goes_with_its_netdev(struct kunit *test)
{
	add_link(test);
	unregister_netdev(test->priv);	/* returns once nothing holds the netdev */
	KUNIT_EXPECT_FALSE(test, has_link(test->priv));
}

static void the_port_follows_its_netdev(struct kunit *test)
{
	struct net_device *netdev = test->priv;
	struct rxe_dev *dev = add_link(test);
	struct ib_port_attr port;

	KUNIT_ASSERT_EQ(test, ib_query_port(&dev->ib, RXE_PORT, &port), 0);
	KUNIT_EXPECT_EQ(test, port.state, IB_PORT_DOWN);
	KUNIT_EXPECT_EQ(test, port.active_mtu, IB_MTU_1024);

	rtnl_lock();
	KUNIT_EXPECT_EQ(test, dev_set_mtu(netdev, 700), 0);
	KUNIT_EXPECT_EQ(test, dev_open(netdev, NULL), 0);
	rtnl_unlock();
	KUNIT_ASSERT_EQ(test, ib_query_port(&dev->ib, RXE_PORT, &port), 0);
	KUNIT_EXPECT_EQ(test, port.state, IB_PORT_ACTIVE);
	KUNIT_EXPECT_EQ(test, port.active_mtu, IB_MTU_512);
	ib_unregister_device(&dev->ib);
}

static void a_nic_with_its_own_roce_is_recognised(struct kunit *test)
{
	struct rxe_dev *dev = add_link(test);

	KUNIT_EXPECT_FALSE(test, rxe_has_hardware_roce(test->priv));
	dev->ib.ops.driver_id = RDMA_DRIVER_MLX5;
	KUNIT_EXPECT_TRUE(test, rxe_has_hardware_roce(test->priv));
	ib_unregister_device(&dev->ib);
}

static struct kunit_case cases[] = {
	KUNIT_CASE(an_unregistered_device_lets_go),
	KUNIT_CASE(a_taken_name_leaves_nothing),
	KUNIT_CASE_SLOW(a_deleted_link_lets_go),
	KUNIT_CASE_SLOW(the_port_follows_its_netdev),
	KUNIT_CASE_SLOW(a_nic_with_its_own_roce_is_recognised),
	KUNIT_CASE_SLOW(a_link_goes_with_its_netdev),
	{}
};

static struct kunit_suite suite = {
	.name = "rxe_links",
	.init = add_netdev,
	.exit = remove_netdev,
	.test_cases = cases,
};

kunit_test_suite(suite);

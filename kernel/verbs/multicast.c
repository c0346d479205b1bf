// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
/*
 * Multicast groups. The engine knows which QPs are attached. The IP stack joins
 * each group on the netdev, and then delivers its packets and loops ours back.
 */
#include <linux/igmp.h>
#include <linux/inetdevice.h>
#include <linux/rtnetlink.h>
#include <net/addrconf.h>

#include "rxe.h"

static int rxe_set_membership(struct rxe_dev *dev, const struct in6_addr *group, bool member)
{
	struct net_device *netdev = dev->netdev;
	struct in_device *ipv4;

	if (netdev->reg_state != NETREG_REGISTERED)
		return -ENODEV;

	if (!ipv6_addr_v4mapped(group)) {
		if (!__in6_dev_get(netdev))
			return -EAFNOSUPPORT;
		return member ? ipv6_dev_mc_inc(netdev, group) : ipv6_dev_mc_dec(netdev, group);
	}

	ipv4 = __in_dev_get_rtnl(netdev);
	if (!ipv4)
		return -EAFNOSUPPORT;
	if (member)
		ip_mc_inc_group(ipv4, group->s6_addr32[3]);
	else
		ip_mc_dec_group(ipv4, group->s6_addr32[3]);
	return 0;
}

static int rxe_change_group(struct rxe_dev *dev, const u8 *gid, bool member)
{
	struct in6_addr group;
	int err;

	memcpy(&group, gid, sizeof(group));
	rtnl_lock();
	err = rxe_set_membership(dev, &group, member);
	rtnl_unlock();
	return err;
}

int rxe_host_group_join(struct rxe_dev *dev, const __u8 *group)
{
	return rxe_change_group(dev, group, true);
}

void rxe_host_group_leave(struct rxe_dev *dev, const __u8 *group)
{
	rxe_change_group(dev, group, false);
}

static int rxe_attach_mcast(struct ib_qp *ibqp, union ib_gid *gid, u16 lid)
{
	struct rxe_lane *lane = &to_rxe_qp(ibqp)->lane;
	int err;

	mutex_lock(&lane->dev->groups_lock);
	err = rxe_engine_qp_attach(lane->engine, gid->raw);
	mutex_unlock(&lane->dev->groups_lock);
	return err;
}

static int rxe_detach_mcast(struct ib_qp *ibqp, union ib_gid *gid, u16 lid)
{
	struct rxe_lane *lane = &to_rxe_qp(ibqp)->lane;
	int err;

	mutex_lock(&lane->dev->groups_lock);
	err = rxe_engine_qp_detach(lane->engine, gid->raw);
	mutex_unlock(&lane->dev->groups_lock);
	return err;
}

const struct ib_device_ops rxe_multicast_ops = {
	.attach_mcast = rxe_attach_mcast,
	.detach_mcast = rxe_detach_mcast,
};

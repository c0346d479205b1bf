// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
/*
 * The addresses that our devices own, mirrored from their GID tables. A packet
 * belongs to the owner of its destination, whichever interface it came in by.
 *
 * The RDMA core also gives a link the addresses of the interfaces above its own,
 * such as a pod's macvlan, so an address may be in another namespace than its link.
 */
#include <linux/hashtable.h>
#include <linux/wait_bit.h>
#include <net/l3mdev.h>
#include <rdma/ib_addr.h>
#include <rdma/ib_cache.h>

#include "rxe.h"

static DEFINE_HASHTABLE(rxe_by_gid, 10);
static DEFINE_HASHTABLE(rxe_by_interface, 8);
static DEFINE_SPINLOCK(rxe_addresses_lock);
unsigned int rxe_address_changes __read_mostly;

/* Call with the lock held, after the change. */
static void rxe_note_change(void)
{
	/* Pairs with rxe_route_refresh(): who sees the count sees the change. */
	smp_store_release(&rxe_address_changes, rxe_address_changes + 1);
}

static u32 rxe_gid_key(u32 network, const struct in6_addr *gid)
{
	return ipv6_addr_hash(gid) ^ network;
}

static u32 rxe_interface_key(u32 network, int ifindex)
{
	return ifindex ^ network << 16;
}

/* Fills in where the GID's interface is, and takes a reference to that namespace. */
static int rxe_locate(struct rxe_address *address, const struct ib_gid_attr *attr)
{
	struct net_device *netdev;
	int err = -ENODEV;

	rcu_read_lock();
	netdev = rcu_dereference(attr->ndev);
	if (netdev && netdev != address->dev->netdev && rxe_has_link(netdev)) {
		err = -EADDRINUSE;
	} else if (netdev) {
		address->net = maybe_get_net(dev_net(netdev));
		address->ifindex = netdev->ifindex;
		err = address->net ? 0 : -ENODEV;
	}
	rcu_read_unlock();
	return err;
}

int rxe_add_gid(const struct ib_gid_attr *attr, void **context)
{
	struct rxe_address *address = kzalloc_obj(*address, GFP_KERNEL);
	int err;

	*context = NULL;
	if (!address)
		return -ENOMEM;
	address->dev = to_rxe_dev(attr->device);
	err = rxe_locate(address, attr);
	if (!err) {
		/* From here on, the namespace waits for the port's users before it goes. */
		err = rxe_udp_port_get(address->net);
		put_net(address->net);
	}
	if (err) {
		kfree(address);
		/* An interface that is on its way out is no cause for the core to complain. */
		return err == -ENODEV ? 0 : err;
	}

	memcpy(&address->gid, &attr->gid, sizeof(address->gid));
	address->network = rxe_network(address->net);
	if (rdma_read_gid_l2_fields(attr, &address->vlan, NULL))
		address->vlan = RXE_NO_VLAN;

	spin_lock(&rxe_addresses_lock);
	hash_add_rcu(rxe_by_gid, &address->by_gid, rxe_gid_key(address->network, &address->gid));
	hash_add_rcu(rxe_by_interface, &address->by_interface,
		     rxe_interface_key(address->network, address->ifindex));
	rxe_note_change();
	spin_unlock(&rxe_addresses_lock);
	*context = address;
	return 0;
}

int rxe_del_gid(const struct ib_gid_attr *attr, void **context)
{
	struct rxe_address *address = *context;

	if (!address)
		return 0;
	*context = NULL;
	spin_lock(&rxe_addresses_lock);
	hash_del_rcu(&address->by_gid);
	hash_del_rcu(&address->by_interface);
	rxe_note_change();
	spin_unlock(&rxe_addresses_lock);
	/* Orders the removal before the look for waiters. */
	smp_mb();
	wake_up_var(&rxe_address_changes);

	rxe_udp_port_put(address->net);
	kfree_rcu(address, rcu);
	return 0;
}

static const struct rxe_address *rxe_interface_find(u32 network, int ifindex)
{
	struct rxe_address *address;

	hash_for_each_possible_rcu(rxe_by_interface, address, by_interface,
				   rxe_interface_key(network, ifindex))
		if (address->network == network && address->ifindex == ifindex)
			return address;
	return NULL;
}

static bool rxe_is_unowned(const struct net_device *netdev)
{
	bool unowned;

	rcu_read_lock();
	unowned = !rxe_interface_find(rxe_network(dev_net(netdev)), netdev->ifindex);
	rcu_read_unlock();
	return unowned;
}

/* The core removes GIDs from a worker. */
void rxe_wait_until_unowned(const struct net_device *netdev)
{
	wait_var_event_timeout(&rxe_address_changes, rxe_is_unowned(netdev), 10 * HZ);
}

/* Whether a packet that came in by another interface may be for @address. */
static noinline bool rxe_is_reached_by(const struct rxe_address *address, int ifindex)
{
	return !rdma_link_local_addr((struct in6_addr *)&address->gid) &&
	       l3mdev_master_ifindex_by_index(address->net, ifindex) ==
	       l3mdev_master_ifindex_by_index(address->net, address->ifindex);
}

/*
 * The interface decides a multicast or link-local address, and between devices
 * that have the same one. An address is out of reach from another VRF.
 */
inline const struct rxe_address *rxe_address_find(u32 network, const struct in6_addr *gid,
						  int ifindex)
{
	bool ipv4 = ipv6_addr_v4mapped(gid);
	struct rxe_address *address, *elsewhere = NULL;

	if (ipv4 ? ipv4_is_multicast(gid->s6_addr32[3]) : ipv6_addr_is_multicast(gid))
		return rxe_interface_find(network, ifindex);

	hash_for_each_possible_rcu(rxe_by_gid, address, by_gid, rxe_gid_key(network, gid)) {
		if (address->network != network || !ipv6_addr_equal(&address->gid, gid))
			continue;
		if (address->ifindex == ifindex)
			return address;
		if (rxe_is_reached_by(address, ifindex))
			elsewhere = address;
	}
	return elsewhere;
}

/* The owner of the destination of a packet that has an rxe_arrival(). */
const struct rxe_address *rxe_addressee(const struct sk_buff *skb)
{
	struct in6_addr gid;

	if (ip_hdr(skb)->version == 4)
		ipv6_addr_set_v4mapped(ip_hdr(skb)->daddr, &gid);
	else
		gid = ipv6_hdr(skb)->daddr;
	return rxe_address_find(rxe_arrival(skb)->network, &gid, rxe_arrival(skb)->ifindex);
}

int rxe_path_from_ah(const struct rdma_ah_attr *ah, struct rxe_path *path)
{
	const struct ib_global_route *grh = rdma_ah_read_grh(ah);
	struct net_device *netdev;

	if (!(rdma_ah_get_ah_flags(ah) & IB_AH_GRH) || !grh->sgid_attr)
		return -EINVAL;
	*path = (struct rxe_path) {
		.flow_label = grh->flow_label & IB_GRH_FLOWLABEL_MASK,
		.traffic_class = grh->traffic_class,
		.hop_limit = grh->hop_limit,
	};
	memcpy(path->source, grh->sgid_attr->gid.raw, sizeof(path->source));
	memcpy(path->destination, grh->dgid.raw, sizeof(path->destination));

	rcu_read_lock();
	netdev = rcu_dereference(grh->sgid_attr->ndev);
	if (netdev) {
		path->network = rxe_network(dev_net(netdev));
		path->interface = netdev->ifindex;
	}
	rcu_read_unlock();
	return netdev ? 0 : -EADDRNOTAVAIL;
}

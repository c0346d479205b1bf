// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
/*
 * The addresses that our devices own, mirrored from their GID tables. A packet
 * belongs to the owner of its destination, whichever interface it came in by.
 */
#include <linux/hashtable.h>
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

static u32 rxe_gid_key(const struct net *net, const struct in6_addr *gid)
{
	return ipv6_addr_hash(gid) ^ hash32_ptr(net);
}

static u32 rxe_interface_key(const struct net *net, int ifindex)
{
	return ifindex ^ hash32_ptr(net);
}

/* Fails for a GID whose interface has gone, or is outside the link's namespace. */
static int rxe_gid_interface(struct rxe_dev *dev, const struct ib_gid_attr *attr)
{
	struct net_device *netdev;
	int ifindex = -EADDRNOTAVAIL;

	rcu_read_lock();
	netdev = rcu_dereference(attr->ndev);
	if (netdev && net_eq(dev_net(netdev), dev->net))
		ifindex = netdev->ifindex;
	rcu_read_unlock();
	return ifindex;
}

int rxe_add_gid(const struct ib_gid_attr *attr, void **context)
{
	struct rxe_dev *dev = to_rxe_dev(attr->device);
	int ifindex = rxe_gid_interface(dev, attr);
	struct rxe_address *address;

	*context = NULL;
	if (ifindex < 0)
		return 0;
	address = kzalloc_obj(*address, GFP_KERNEL);
	if (!address)
		return -ENOMEM;
	memcpy(&address->gid, &attr->gid, sizeof(address->gid));
	address->dev = dev;
	address->net = dev->net;
	address->ifindex = ifindex;
	if (rdma_read_gid_l2_fields(attr, &address->vlan, NULL))
		address->vlan = RXE_NO_VLAN;

	spin_lock(&rxe_addresses_lock);
	hash_add_rcu(rxe_by_gid, &address->by_gid, rxe_gid_key(dev->net, &address->gid));
	hash_add_rcu(rxe_by_interface, &address->by_interface,
		     rxe_interface_key(dev->net, ifindex));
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
	kfree_rcu(address, rcu);
	return 0;
}

static const struct rxe_address *rxe_interface_find(const struct net *net, int ifindex)
{
	struct rxe_address *address;

	hash_for_each_possible_rcu(rxe_by_interface, address, by_interface,
				   rxe_interface_key(net, ifindex))
		if (address->net == net && address->ifindex == ifindex)
			return address;
	return NULL;
}

/*
 * The interface decides a multicast or link-local address, and between devices
 * that have the same one.
 */
inline const struct rxe_address *rxe_address_find(const struct net *net,
						  const struct in6_addr *gid, int ifindex)
{
	bool ipv4 = ipv6_addr_v4mapped(gid);
	struct rxe_address *address, *elsewhere = NULL;

	if (ipv4 ? ipv4_is_multicast(gid->s6_addr32[3]) : ipv6_addr_is_multicast(gid))
		return rxe_interface_find(net, ifindex);

	hash_for_each_possible_rcu(rxe_by_gid, address, by_gid, rxe_gid_key(net, gid)) {
		if (address->net != net || !ipv6_addr_equal(&address->gid, gid))
			continue;
		if (address->ifindex == ifindex)
			return address;
		elsewhere = address;
	}
	return elsewhere && !rdma_link_local_addr(&elsewhere->gid) ? elsewhere : NULL;
}

/* The owner of the destination of @skb, which came in by @ifindex. */
const struct rxe_address *rxe_addressee(const struct sk_buff *skb, const struct net *net,
					int ifindex)
{
	struct in6_addr gid;

	if (ip_hdr(skb)->version == 4)
		ipv6_addr_set_v4mapped(ip_hdr(skb)->daddr, &gid);
	else
		gid = ipv6_hdr(skb)->daddr;
	return rxe_address_find(net, &gid, ifindex);
}

int rxe_path_from_ah(struct rxe_dev *dev, const struct rdma_ah_attr *ah, struct rxe_path *path)
{
	const struct ib_global_route *grh = rdma_ah_read_grh(ah);
	int ifindex;

	if (!(rdma_ah_get_ah_flags(ah) & IB_AH_GRH) || !grh->sgid_attr)
		return -EINVAL;
	ifindex = rxe_gid_interface(dev, grh->sgid_attr);
	if (ifindex < 0)
		return ifindex;

	*path = (struct rxe_path) {
		.interface = ifindex,
		.flow_label = grh->flow_label & IB_GRH_FLOWLABEL_MASK,
		.traffic_class = grh->traffic_class,
		.hop_limit = grh->hop_limit,
	};
	memcpy(path->source, grh->sgid_attr->gid.raw, sizeof(path->source));
	memcpy(path->destination, grh->dgid.raw, sizeof(path->destination));
	return 0;
}

// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
/* Loading and unloading. */
#include <linux/module.h>
#include <rdma/rdma_netlink.h>

#include "rxe.h"

static int __init rxe_init(void)
{
	int err;

	err = rxe_probe_frag_lists();
	if (err)
		return err;
	err = rxe_lanes_init();
	if (err)
		return err;
	err = rxe_users_init();
	if (err)
		goto err_lanes;
	err = rxe_net_init();
	if (err)
		goto err_users;
	err = rxe_links_init();
	if (err)
		goto err_net;
	return 0;

err_net:
	rxe_net_exit();
err_users:
	rxe_users_exit();
err_lanes:
	rxe_lanes_exit();
	return err;
}

static void __exit rxe_exit(void)
{
	rxe_links_exit();
	rxe_net_exit();
	rxe_users_exit();
	rxe_lanes_exit();
}

module_init(rxe_init);
module_exit(rxe_exit);

MODULE_DESCRIPTION("Soft-RoCE: RDMA over any network interface (rxe-cpp)");
MODULE_VERSION("0.2.0");
MODULE_LICENSE("Dual BSD/GPL");
MODULE_ALIAS_RDMA_LINK("rxe");

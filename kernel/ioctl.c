// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
/* Chooses the ioctl methods that a new device offers. */
#include <linux/moduleparam.h>

#include "ioctl.h"
#include "rxe.h"

static bool ah_ex_core_method = true;
module_param(ah_ex_core_method, bool, 0644);
MODULE_PARM_DESC(ah_ex_core_method,
		 "Offer AH_EX as core method 1 too, on links added from now on (default: Y)");

static const struct uapi_definition driver_methods[] = {
	UAPI_DEF_CHAIN(rxe_ah_ex_methods),
	UAPI_DEF_CHAIN(rxe_clock_methods),
	UAPI_DEF_CHAIN(rxe_dm_methods),
	{}
};

static const struct uapi_definition all_methods[] = {
	UAPI_DEF_CHAIN(driver_methods),
	UAPI_DEF_CHAIN(rxe_ah_ex_core_methods),
	{}
};

const struct uapi_definition *rxe_ioctl_methods(void)
{
	/* A method that the core defines as well costs the device its uverbs node. */
	if (RXE_CORE_HAS_AH_EX || !READ_ONCE(ah_ex_core_method))
		return driver_methods;
	return all_methods;
}

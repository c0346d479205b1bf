// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
/*
 * Reads the clock that stamps completions. It is the host's monotonic clock,
 * which a process in a time namespace cannot read for itself.
 */
#include <linux/ktime.h>

#include "ioctl.h"

static int UVERBS_HANDLER(RXE_METHOD_QUERY_CLOCK)(struct uverbs_attr_bundle *attrs)
{
	ktime_t now = ktime_get();
	struct rxe_clock clock = {
		.device_ns = ktime_to_ns(now),
		.real_ns = ktime_to_ns(ktime_mono_to_real(now)),
	};

	return uverbs_copy_to(attrs, RXE_ATTR_QUERY_CLOCK_TIME, &clock, sizeof(clock));
}

DECLARE_UVERBS_NAMED_METHOD(RXE_METHOD_QUERY_CLOCK,
			    UVERBS_ATTR_PTR_OUT(RXE_ATTR_QUERY_CLOCK_TIME,
						UVERBS_ATTR_TYPE(struct rxe_clock),
						UA_MANDATORY));

ADD_UVERBS_METHODS(device_object, UVERBS_OBJECT_DEVICE, &UVERBS_METHOD(RXE_METHOD_QUERY_CLOCK));

const struct uapi_definition rxe_clock_methods[] = {
	UAPI_DEF_CHAIN_OBJ_TREE(UVERBS_OBJECT_DEVICE, &device_object),
	{}
};

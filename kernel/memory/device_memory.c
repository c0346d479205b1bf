// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
/*
 * Device memory: kernel pages, charged to the caller's cgroup and to the device's quota.
 * It is copied by ioctl and never mapped, so freeing it really gives it back.
 */
#include <linux/uaccess.h>
#include <linux/vmalloc.h>

#include "rxe.h"
#include "verbs/ioctl.h"

/* As on hardware, so that a program tested here also runs there. */
#define RXE_DM_COPY_ALIGN 4

struct rxe_dm {
	struct ib_dm ib;
	void *bytes;
};

#define to_rxe_dm(ibdm) container_of(ibdm, struct rxe_dm, ib)

static bool rxe_dm_charge(struct rxe_dev *dev, u64 length)
{
	long used = atomic_long_read(&dev->dm_used);

	do {
		if (used + PAGE_ALIGN(length) > RXE_DM_QUOTA)
			return false;
	} while (!atomic_long_try_cmpxchg(&dev->dm_used, &used, used + PAGE_ALIGN(length)));
	return true;
}

static void rxe_dm_uncharge(struct rxe_dev *dev, u64 length)
{
	atomic_long_sub(PAGE_ALIGN(length), &dev->dm_used);
}

static struct ib_dm *rxe_alloc_dm(struct ib_device *ibdev, struct ib_ucontext *context,
				  struct ib_dm_alloc_attr *attr, struct uverbs_attr_bundle *attrs)
{
	struct rxe_dev *dev = to_rxe_dev(ibdev);
	struct rxe_dm *dm;

	/* The alignment is a logarithm. */
	if (!attr->length || attr->length > RXE_DM_QUOTA || attr->alignment > PAGE_SHIFT)
		return ERR_PTR(-EINVAL);
	if (!rxe_dm_charge(dev, attr->length))
		return ERR_PTR(-ENOMEM);

	dm = kzalloc_obj(*dm, GFP_KERNEL_ACCOUNT);
	if (!dm)
		goto err_uncharge;
	dm->bytes = __vmalloc(attr->length, GFP_KERNEL_ACCOUNT | __GFP_ZERO | __GFP_NOWARN);
	if (!dm->bytes)
		goto err_uncharge;
	return &dm->ib;

err_uncharge:
	kfree(dm);
	rxe_dm_uncharge(dev, attr->length);
	return ERR_PTR(-ENOMEM);
}

static int rxe_dealloc_dm(struct ib_dm *ibdm, struct uverbs_attr_bundle *attrs)
{
	struct rxe_dm *dm = to_rxe_dm(ibdm);

	vfree(dm->bytes);
	rxe_dm_uncharge(to_rxe_dev(ibdm->device), ibdm->length);
	kfree(dm);
	return 0;
}

/* The core has checked the range, and keeps the memory while it has regions. */
static struct ib_mr *rxe_reg_dm_mr(struct ib_pd *pd, struct ib_dm *ibdm, struct ib_dm_mr_attr *attr,
				   struct uverbs_attr_bundle *attrs)
{
	struct rxe_backing backing = {
		.memory = {
			.kind = RXE_MEMORY_LINEAR,
			.base = to_rxe_dm(ibdm)->bytes,
			.offset = attr->offset,
			.length = attr->length,
		},
	};

	if (attr->access_flags & IB_ACCESS_ON_DEMAND)
		return ERR_PTR(-EINVAL);
	return rxe_mr_create(pd, attr->access_flags, &backing);
}

const struct ib_device_ops rxe_dm_ops = {
	.alloc_dm = rxe_alloc_dm,
	.dealloc_dm = rxe_dealloc_dm,
	.reg_dm_mr = rxe_reg_dm_mr,
};

static int rxe_dm_copy(struct uverbs_attr_bundle *attrs, bool write)
{
	struct ib_dm *ibdm = uverbs_attr_get_obj(attrs, RXE_ATTR_DM_COPY_HANDLE);
	struct rxe_dm_range range;
	void __user *host;
	void *bytes;
	int err;

	err = uverbs_copy_from(&range, attrs, RXE_ATTR_DM_COPY_RANGE);
	if (err)
		return err;
	if (!IS_ALIGNED(range.offset | range.length, RXE_DM_COPY_ALIGN) ||
	    range.offset > ibdm->length || range.length > ibdm->length - range.offset)
		return -EINVAL;

	host = u64_to_user_ptr(range.host_addr);
	bytes = to_rxe_dm(ibdm)->bytes + range.offset;
	if (write)
		return copy_from_user(bytes, host, range.length) ? -EFAULT : 0;
	return copy_to_user(host, bytes, range.length) ? -EFAULT : 0;
}

static int UVERBS_HANDLER(RXE_METHOD_DM_WRITE)(struct uverbs_attr_bundle *attrs)
{
	return rxe_dm_copy(attrs, true);
}

static int UVERBS_HANDLER(RXE_METHOD_DM_READ)(struct uverbs_attr_bundle *attrs)
{
	return rxe_dm_copy(attrs, false);
}

#define RXE_DM_COPY_METHOD(id)									\
	DECLARE_UVERBS_NAMED_METHOD(id,								\
		UVERBS_ATTR_IDR(RXE_ATTR_DM_COPY_HANDLE, UVERBS_OBJECT_DM, UVERBS_ACCESS_READ,	\
				UA_MANDATORY),							\
		UVERBS_ATTR_PTR_IN(RXE_ATTR_DM_COPY_RANGE, UVERBS_ATTR_TYPE(struct rxe_dm_range),\
				   UA_MANDATORY))

RXE_DM_COPY_METHOD(RXE_METHOD_DM_WRITE);
RXE_DM_COPY_METHOD(RXE_METHOD_DM_READ);

ADD_UVERBS_METHODS(dm_object, UVERBS_OBJECT_DM, &UVERBS_METHOD(RXE_METHOD_DM_WRITE),
		   &UVERBS_METHOD(RXE_METHOD_DM_READ));

const struct uapi_definition rxe_dm_methods[] = {
	UAPI_DEF_CHAIN_OBJ_TREE(UVERBS_OBJECT_DM, &dm_object),
	{}
};

// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
/* AH_EX: an address handle that names its peer by address and QP number. */
#include "ioctl.h"
#include "rxe.h"

/*
 * The core passes create_user_ah() our rdma_ah_attr, but has no room in it for
 * a QP number. This flag, which no command lets user space set, marks one that
 * is part of a struct extended_address.
 */
#define AH_IS_EXTENDED BIT(7)

struct extended_address {
	struct rdma_ah_attr attr;
	u32 remote_qpn;
};

u32 rxe_ah_remote_qpn(const struct rdma_ah_attr *attr)
{
	if (!(attr->ah_flags & AH_IS_EXTENDED))
		return RXE_NO_QPN;
	return container_of(attr, struct extended_address, attr)->remote_qpn;
}

static int read_address(struct uverbs_attr_bundle *attrs, struct ib_device *ibdev,
			struct extended_address *address)
{
	struct rdma_ah_attr *attr = &address->attr;
	const struct ib_uverbs_global_route *grh;
	struct rxe_ah_ex_address user;
	int err;

	err = uverbs_copy_from_or_zero(&user, attrs, RXE_ATTR_AH_EX_ADDRESS);
	if (err)
		return err;

	grh = &user.attr.grh;
	if (user.attr.reserved || grh->reserved || !user.attr.is_global ||
	    !rdma_is_port_valid(ibdev, user.attr.port_num) || user.remote_qpn > IB_QPN_MASK)
		return -EINVAL;

	attr->type = rdma_ah_find_type(ibdev, user.attr.port_num);
	rdma_ah_set_port_num(attr, user.attr.port_num);
	rdma_ah_set_sl(attr, user.attr.sl);
	rdma_ah_set_static_rate(attr, user.attr.static_rate);
	rdma_ah_set_grh(attr, NULL, grh->flow_label, grh->sgid_index, grh->hop_limit,
			grh->traffic_class);
	rdma_ah_set_dgid_raw(attr, user.attr.grh.dgid);
	attr->ah_flags |= AH_IS_EXTENDED;
	address->remote_qpn = user.remote_qpn;
	return 0;
}

static int UVERBS_HANDLER(RXE_METHOD_AH_EX_CREATE)(struct uverbs_attr_bundle *attrs)
{
	struct ib_uobject *uobject = uverbs_attr_get_uobject(attrs, RXE_ATTR_AH_EX_HANDLE);
	struct ib_pd *pd = uverbs_attr_get_obj(attrs, RXE_ATTR_AH_EX_PD);
	struct extended_address address = {};
	struct ib_ah *ah;
	int err;

	err = read_address(attrs, pd->device, &address);
	if (err)
		return err;

	ah = rdma_create_user_ah(pd, &address.attr, &attrs->driver_udata);
	/* An empty slot of the GID table is as bad an index as one past its end. */
	if (IS_ERR(ah))
		return PTR_ERR(ah) == -ENODATA ? -EINVAL : PTR_ERR(ah);

	ah->uobject = uobject;
	uobject->object = ah;
	uverbs_finalize_uobj_create(attrs, RXE_ATTR_AH_EX_HANDLE);
	return 0;
}

DECLARE_UVERBS_NAMED_METHOD(RXE_METHOD_AH_EX_CREATE,
			    UVERBS_ATTR_IDR(RXE_ATTR_AH_EX_HANDLE, UVERBS_OBJECT_AH,
					    UVERBS_ACCESS_NEW, UA_MANDATORY),
			    UVERBS_ATTR_IDR(RXE_ATTR_AH_EX_PD, UVERBS_OBJECT_PD,
					    UVERBS_ACCESS_READ, UA_MANDATORY),
			    UVERBS_ATTR_PTR_IN(RXE_ATTR_AH_EX_ADDRESS,
					       UVERBS_ATTR_STRUCT(struct rxe_ah_ex_address,
								  remote_qpn),
					       UA_MANDATORY),
			    UVERBS_ATTR_UHW());

/* The same handler and attributes under the other id. */
static const struct uverbs_method_def core_method = {
	.id = RXE_METHOD_AH_EX_CREATE_CORE,
	.handler = UVERBS_HANDLER(RXE_METHOD_AH_EX_CREATE),
	.num_attrs = ARRAY_SIZE(UVERBS_METHOD_ATTRS(RXE_METHOD_AH_EX_CREATE)),
	.attrs = &UVERBS_METHOD_ATTRS(RXE_METHOD_AH_EX_CREATE),
};

ADD_UVERBS_METHODS(ah_object, UVERBS_OBJECT_AH, &UVERBS_METHOD(RXE_METHOD_AH_EX_CREATE));
ADD_UVERBS_METHODS(ah_core_object, UVERBS_OBJECT_AH, &core_method);

const struct uapi_definition rxe_ah_ex_methods[] = {
	UAPI_DEF_CHAIN_OBJ_TREE(UVERBS_OBJECT_AH, &ah_object),
	{}
};

const struct uapi_definition rxe_ah_ex_core_methods[] = {
	UAPI_DEF_CHAIN_OBJ_TREE(UVERBS_OBJECT_AH, &ah_core_object),
	{}
};

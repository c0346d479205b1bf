// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
// The C entry points of abi/engine.h. Each converts its arguments and forwards.
// They are marked as used because the module compiles the engine as a whole program, with only these visible.
#include "abi/engine.h"

#include "device/device.hpp"

using namespace rxe;

namespace {

Device& object(rxe_engine* engine)
{
    return *static_cast<Device*>(engine);
}

MemoryKey& object(rxe_engine_key* key)
{
    return *static_cast<MemoryKey*>(key);
}

CompletionQueue& object(rxe_engine_cq* cq)
{
    return *static_cast<CompletionQueue*>(cq);
}

SharedReceiveQueue& object(rxe_engine_srq* srq)
{
    return *static_cast<SharedReceiveQueue*>(srq);
}

QueuePair& object(rxe_engine_qp* qp)
{
    return *static_cast<QueuePair*>(qp);
}

} // namespace

[[gnu::used]] rxe_engine* rxe_engine_create(rxe_dev* host)
{
    Owned<Device> device = make<Device>(host);
    return device && device->init() ? device.release() : nullptr;
}

[[gnu::used]] void rxe_engine_destroy(rxe_engine* engine)
{
    HostDelete()(&object(engine));
}

[[gnu::used]] void rxe_engine_set_mtu(rxe_engine* engine, u32 mtu)
{
    object(engine).resources().port_mtu.store(std::min(mtu, RXE_MAX_MTU), std::memory_order_relaxed);
}

[[gnu::used]] void rxe_engine_receive(rxe_engine* engine, const rxe_datagram* datagrams, u32 count)
{
    object(engine).receive({datagrams, count});
}

[[gnu::used]] int rxe_engine_domain_create(rxe_engine* engine, u64* domain)
{
    return object(engine).create_domain(*domain);
}

[[gnu::used]] void rxe_engine_domain_destroy(rxe_engine* engine)
{
    object(engine).destroy_domain();
}

[[gnu::used]] const char* rxe_engine_reason_name(rxe_reason reason)
{
    return name_of(reason);
}

[[gnu::used]] const char* rxe_engine_reason_text(rxe_reason reason)
{
    return text_of(reason);
}

[[gnu::used]] int rxe_engine_region_create(rxe_engine* engine, u64 domain, u32 access,
                                           const rxe_memory* memory, rxe_engine_key** region)
{
    return object(engine).create_key(MemoryKey::Kind::region, Domain{domain}, Rights(access), memory,
                                     *region);
}

[[gnu::used]] int rxe_engine_region_change(rxe_engine_key* region, u64 domain, u32 access,
                                           const rxe_memory* memory)
{
    return object(region).set_attributes(Domain{domain}, Rights(access), *memory);
}

[[gnu::used]] int rxe_engine_fast_region_create(rxe_engine* engine, u64 domain, rxe_engine_key** region)
{
    return object(engine).create_key(MemoryKey::Kind::fast_region, Domain{domain}, {}, nullptr, *region);
}

[[gnu::used]] int rxe_engine_window_create(rxe_engine* engine, u64 domain, u32 type, rxe_engine_key** window)
{
    if (type != 1 && type != 2)
        return -EINVAL;
    const MemoryKey::Kind kind = type == 1 ? MemoryKey::Kind::window_type1 : MemoryKey::Kind::window_type2;
    return object(engine).create_key(kind, Domain{domain}, {}, nullptr, *window);
}

[[gnu::used]] u32 rxe_engine_key_value(const rxe_engine_key* key)
{
    return static_cast<const MemoryKey*>(key)->key().value();
}

[[gnu::used]] int rxe_engine_key_destroy(rxe_engine* engine, rxe_engine_key* key)
{
    return object(engine).destroy_key(object(key));
}

[[gnu::used]] int rxe_engine_prefetch(rxe_engine* engine, u64 domain, const rxe_segment* segment, bool write,
                                      void* context)
{
    return object(engine).prefetch(Domain{domain}, *segment, write, context);
}

[[gnu::used]] int rxe_engine_handle_create(rxe_engine* engine, u64 domain, const rxe_path* path, u32 qpn,
                                           u32* handle)
{
    return object(engine).create_handle({Domain{domain}, *path, qpn}, *handle);
}

[[gnu::used]] void rxe_engine_handle_destroy(rxe_engine* engine, u32 handle)
{
    object(engine).destroy_handle(handle);
}

[[gnu::used]] int rxe_engine_cq_plan(rxe_queue_size* size)
{
    return CompletionQueue::plan(*size);
}

[[gnu::used]] int rxe_engine_cq_create(rxe_engine* engine, rxe_cq* host, u32 flags, u32 entries, void* ring,
                                       rxe_engine_cq** cq)
{
    return object(engine).create_cq(host, flags, entries, ring, *cq);
}

[[gnu::used]] int rxe_engine_cq_resize(rxe_engine_cq* cq, u32 entries, void* ring)
{
    return object(cq).resize(entries, ring);
}

[[gnu::used]] void rxe_engine_cq_destroy(rxe_engine* engine, rxe_engine_cq* cq)
{
    object(engine).destroy_cq(object(cq));
}

[[gnu::used]] bool rxe_engine_cq_arm(rxe_engine_cq* cq, bool solicited_only)
{
    return object(cq).arm(solicited_only);
}

[[gnu::used]] void rxe_engine_cq_moderate(rxe_engine_cq* cq, u16 count, u16 period_us)
{
    object(cq).moderate(count, period_us);
}

[[gnu::used]] void rxe_engine_cq_timer(rxe_engine_cq* cq)
{
    object(cq).on_timer();
}

[[gnu::used]] u32 rxe_engine_cq_poll(rxe_engine_cq* cq, rxe_kernel_completion* out)
{
    return object(cq).poll(*out);
}

[[gnu::used]] int rxe_engine_srq_plan(rxe_queue_size* size)
{
    return SharedReceiveQueue::plan(*size);
}

[[gnu::used]] int rxe_engine_srq_create(rxe_engine* engine, rxe_srq* host, const rxe_srq_config* config,
                                        rxe_engine_srq** srq)
{
    return object(engine).create_srq(host, *config, *srq);
}

[[gnu::used]] int rxe_engine_srq_modify(rxe_engine_srq* srq, const u32* limit, u32 entries, void* ring)
{
    return object(srq).modify(limit, entries, ring);
}

[[gnu::used]] void rxe_engine_srq_destroy(rxe_engine* engine, rxe_engine_srq* srq)
{
    object(engine).destroy_srq(object(srq));
}

[[gnu::used]] u32 rxe_engine_srq_number(const rxe_engine_srq* srq)
{
    return static_cast<const SharedReceiveQueue*>(srq)->number();
}

[[gnu::used]] u32 rxe_engine_srq_limit(rxe_engine_srq* srq)
{
    return object(srq).limit();
}

[[gnu::used]] int rxe_engine_srq_post(rxe_engine_srq* srq, rxe_receive_list* list)
{
    return object(srq).post(list);
}

[[gnu::used]] int rxe_engine_qp_plan(rxe_qp_config* config)
{
    return QueuePair::plan(*config);
}

[[gnu::used]] u32 rxe_engine_qp_size()
{
    return sizeof(QueuePair);
}

[[gnu::used]] int rxe_engine_qp_create(rxe_engine* engine, rxe_lane* host, const rxe_qp_config* config,
                                       rxe_engine_qp** qp)
{
    return object(engine).create_qp(host, *config, *qp);
}

[[gnu::used]] int rxe_engine_qp_modify(rxe_engine_qp* qp, const rxe_qp_attributes* attributes, u32 mask)
{
    return object(qp).modify(*attributes, mask);
}

[[gnu::used]] void rxe_engine_qp_query(rxe_engine_qp* qp, rxe_qp_attributes* attributes,
                                       rxe_qp_status* status)
{
    object(qp).query(*attributes, *status);
}

[[gnu::used]] void rxe_engine_qp_stop(rxe_engine_qp* qp)
{
    object(qp).device().stop_qp(object(qp));
}

[[gnu::used]] void rxe_engine_qp_destroy(rxe_engine_qp* qp)
{
    HostDelete()(&object(qp));
}

[[gnu::used]] u32 rxe_engine_qp_number(const rxe_engine_qp* qp)
{
    return to_u32(static_cast<const QueuePair*>(qp)->number());
}

[[gnu::used]] int rxe_engine_qp_doorbell(rxe_engine_qp* qp)
{
    return object(qp).doorbell();
}

[[gnu::used]] int rxe_engine_qp_post_sends(rxe_engine_qp* qp, rxe_send_list* list)
{
    return object(qp).post_sends(list);
}

[[gnu::used]] int rxe_engine_qp_post_receives(rxe_engine_qp* qp, rxe_receive_list* list)
{
    return object(qp).post_receives(list);
}

[[gnu::used]] void rxe_engine_qp_run(rxe_engine_qp* qp)
{
    object(qp).run();
}

[[gnu::used]] void rxe_engine_qp_fault_done(rxe_engine_qp* qp, bool resolved)
{
    object(qp).on_fault_done(resolved);
}

[[gnu::used]] int rxe_engine_qp_attach(rxe_engine_qp* qp, const u8* group)
{
    QueuePair& member = object(qp);
    return member.type() == RXE_QP_UD ? member.device().groups().attach(Gid(group), member.table_number())
                                      : -EINVAL;
}

[[gnu::used]] int rxe_engine_qp_detach(rxe_engine_qp* qp, const u8* group)
{
    return object(qp).device().groups().detach(Gid(group), object(qp).table_number());
}

[[gnu::used]] rxe_fault_field rxe_engine_rule_check(const rxe_fault_rule* rule)
{
    return find_bad_field(*rule, false);
}

[[gnu::used]] int rxe_engine_rule_add(rxe_engine* engine, const rxe_fault_rule* rule, u64 id, u64 process)
{
    return object(engine).add_rule(*rule, id, process);
}

[[gnu::used]] int rxe_engine_rule_remove(rxe_engine* engine, u64 id)
{
    return object(engine).remove_rule(id);
}

[[gnu::used]] u32 rxe_engine_rule_list(rxe_engine* engine, rxe_fault_entry* entries)
{
    return object(engine).resources().rules.copy_to(entries);
}

[[gnu::used]] int rxe_engine_qp_set_rules(rxe_engine_qp* qp, const rxe_fault_rule* rules, u32 count,
                                          u64 first_id)
{
    return object(qp).set_rules({rules, count}, first_id);
}

[[gnu::used]] int rxe_engine_verb_check(rxe_engine* engine, rxe_fault_verb verb, const rxe_owner* owner)
{
    return object(engine).check_verb(verb, *owner);
}

[[gnu::used]] rxe_outage rxe_engine_outage_update(rxe_engine* engine)
{
    return object(engine).update_outage();
}

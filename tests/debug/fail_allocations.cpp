// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
// fail_allocations DEVICE: runs each verb that creates something with its first kernel allocation failed,
// then its second, and so on until it has none left to fail. Needs our provider, and fault injection.
#include "support/connection.h"

#include <fcntl.h>
#include <sys/mman.h>
#include <unistd.h>

#include <array>
#include <climits>
#include <functional>
#include <iostream>
#include <stdexcept>

namespace {

using namespace verbs;

constexpr size_t region_size = size_t{4} << 20; // its page list takes several allocations

// The kernel's countdown to an allocation that fails, for this thread.
class Countdown {
public:
    void start(unsigned nth) const
    {
        const std::string text = std::to_string(nth);
        check(pwrite(file_, text.data(), text.size(), 0) > 0 ? 0 : -1, "writing fail-nth");
    }

    // What was left of it: 0 if an allocation failed.
    [[nodiscard]] unsigned stop() const
    {
        std::array<char, 16> text{};
        check(pread(file_, text.data(), text.size() - 1, 0) > 0 ? 0 : -1, "reading fail-nth");
        start(0);
        return std::stoul(text.data());
    }

private:
    int file_ = open("/proc/thread-self/fail-nth", O_RDWR);
};

// What takes a verb's work back. Empty if the verb failed.
using Undo = std::function<int()>;

template <typename T>
Undo created(T* object, int (*destroy)(T*))
{
    return object != nullptr ? Undo([=] { return destroy(object); }) : Undo();
}

Undo changed(
    int error, Undo undo = [] { return 0; })
{
    return error == 0 ? std::move(undo) : Undo();
}

using Verb = std::function<Undo()>;

void fail_in_turn(const std::string& name, const Verb& verb, unsigned last = UINT_MAX)
{
    static const Countdown countdown;
    unsigned injections = 0;
    unsigned refusals = 0;
    for (bool injected = true; injected && injections < last; injections += injected ? 1 : 0) {
        countdown.start(injections + 1);
        const Undo undo = verb();
        injected = countdown.stop() == 0;
        if (undo)
            check(undo(), ("undoing " + name).c_str());
        else if (!injected)
            throw std::runtime_error(name + " fails although every allocation succeeds");
        refusals += undo ? 0 : 1;
    }
    if (refusals == 0)
        throw std::runtime_error(name + " never failed, so no fault reached it");
    std::cout << name << ": " << injections << " allocations, " << refusals << " refusals" << std::endl;
}

void memory_verbs(const Device& device)
{
    ibv_pd* const pd = device.pd();
    const Region pages(pd, region_size);
    const auto region = [&](const char* name, void* start, size_t length, unsigned access) {
        fail_in_turn(name, [&] { return created(ibv_reg_mr(pd, start, length, access), ibv_dereg_mr); });
    };
    region("reg_mr", pages.bytes().data(), region_size, full_access);
    region("reg_mr on demand", pages.bytes().data(), region_size, full_access | IBV_ACCESS_ON_DEMAND);
    region("reg_mr implicit", nullptr, SIZE_MAX, full_access | IBV_ACCESS_ON_DEMAND);

    // The dma-buf core warns if its exporter cannot map a buffer, so a first region keeps it mapped.
    const int buffer = export_dmabuf(memfd_create("region", MFD_ALLOW_SEALING), region_size);
    const auto on_buffer = [&] { return ibv_reg_dmabuf_mr(pd, 0, region_size, 0, buffer, full_access); };
    const auto first = own(on_buffer(), "ibv_reg_dmabuf_mr");
    fail_in_turn("reg_dmabuf_mr", [&] { return created(on_buffer(), ibv_dereg_mr); });

    const Region moving(pd, 4096);
    fail_in_turn("rereg_mr", [&] {
        constexpr int change = IBV_REREG_MR_CHANGE_TRANSLATION;
        return changed(ibv_rereg_mr(moving.get(), change, nullptr, pages.bytes().data(), region_size, 0));
    });
    for (const ibv_mw_type type : {IBV_MW_TYPE_1, IBV_MW_TYPE_2})
        fail_in_turn("alloc_mw", [&] { return created(ibv_alloc_mw(pd, type), ibv_dealloc_mw); });

    ibv_alloc_dm_attr size{.length = 16384};
    fail_in_turn("alloc_dm", [&] { return created(ibv_alloc_dm(device.context(), &size), ibv_free_dm); });
    ibv_dm* const memory = ibv_alloc_dm(device.context(), &size);
    check(memory != nullptr ? 0 : -1, "ibv_alloc_dm");
    fail_in_turn("reg_dm_mr", [&] {
        constexpr unsigned access = full_access | IBV_ACCESS_ZERO_BASED;
        return created(ibv_reg_dm_mr(pd, memory, 0, size.length, access), ibv_dereg_mr);
    });
    check(ibv_free_dm(memory), "ibv_free_dm");
}

void queue_verbs(const Device& device)
{
    ibv_context* const context = device.context();
    const CompletionQueue cq(device, 16);
    fail_in_turn("create_cq",
                 [&] { return created(ibv_create_cq(context, 256, nullptr, nullptr, 0), ibv_destroy_cq); });
    fail_in_turn("resize_cq", [&] {
        return changed(ibv_resize_cq(cq.get(), 256), [&] { return ibv_resize_cq(cq.get(), 16); });
    });

    ibv_srq_init_attr sizes{.attr = {.max_wr = 16, .max_sge = 1}};
    fail_in_turn("create_srq", [&] { return created(ibv_create_srq(device.pd(), &sizes), ibv_destroy_srq); });
    const auto srq = own(ibv_create_srq(device.pd(), &sizes), "ibv_create_srq");
    const auto resize = [&](uint32_t entries) {
        ibv_srq_attr wanted{.max_wr = entries};
        return ibv_modify_srq(srq.get(), &wanted, IBV_SRQ_MAX_WR);
    };
    fail_in_turn("modify_srq", [&] { return changed(resize(256), [&] { return resize(16); }); });

    for (const ibv_qp_type type : {IBV_QPT_RC, IBV_QPT_UC, IBV_QPT_UD, IBV_QPT_XRC_SEND}) {
        ibv_qp_init_attr wanted{
            .send_cq = cq.get(), .recv_cq = cq.get(), .cap = {64, 64, 2, 2, 0}, .qp_type = type};
        fail_in_turn("create_qp of type " + std::to_string(type),
                     [&] { return created(ibv_create_qp(device.pd(), &wanted), ibv_destroy_qp); });
    }
}

void xrc_verbs(const Device& device)
{
    ibv_context* const context = device.context();
    ibv_xrcd_init_attr anonymous{IBV_XRCD_INIT_ATTR_FD | IBV_XRCD_INIT_ATTR_OFLAGS, -1, O_CREAT};
    fail_in_turn("open_xrcd", [&] { return created(ibv_open_xrcd(context, &anonymous), ibv_close_xrcd); });

    ibv_xrcd* const domain = ibv_open_xrcd(context, &anonymous);
    check(domain != nullptr ? 0 : -1, "ibv_open_xrcd");
    ibv_qp_init_attr_ex target{
        .qp_type = IBV_QPT_XRC_RECV, .comp_mask = IBV_QP_INIT_ATTR_XRCD, .xrcd = domain};
    const Verb create_target = [&] { return created(ibv_create_qp_ex(context, &target), ibv_destroy_qp); };
    // The RDMA core leaks the domain if an allocation of its own fails after the driver's, so stop early.
    fail_in_turn("create_qp for XRC receives", create_target, 4);

    const CompletionQueue cq(device, 16);
    ibv_srq_init_attr_ex shared{.attr = {.max_wr = 16, .max_sge = 1},
                                .comp_mask = IBV_SRQ_INIT_ATTR_TYPE | IBV_SRQ_INIT_ATTR_PD |
                                             IBV_SRQ_INIT_ATTR_XRCD | IBV_SRQ_INIT_ATTR_CQ,
                                .srq_type = IBV_SRQT_XRC,
                                .pd = device.pd(),
                                .xrcd = domain,
                                .cq = cq.get()};
    fail_in_turn("create_srq for XRC",
                 [&] { return created(ibv_create_srq_ex(context, &shared), ibv_destroy_srq); });
    check(ibv_close_xrcd(domain), "ibv_close_xrcd");
}

void address_verbs(const Device& device)
{
    ibv_ah_attr route = device.route_to(device.gid());
    fail_in_turn("create_ah", [&] { return created(ibv_create_ah(device.pd(), &route), ibv_destroy_ah); });

    const Endpoint datagrams(device, {.type = IBV_QPT_UD});
    datagrams.qp.connect(datagrams.qp.address());
    const ibv_gid group{.raw = {0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0xff, 0xff, 239, 1, 2, 3}};
    fail_in_turn("attach_mcast", [&] {
        ibv_qp* const qp = datagrams.qp.get();
        return changed(ibv_attach_mcast(qp, &group, 0), [&, qp] { return ibv_detach_mcast(qp, &group, 0); });
    });

    const Endpoint reliable(device);
    ibv_qp_attr reset{.qp_state = IBV_QPS_RESET};
    const auto start_over = [&] { return ibv_modify_qp(reliable.qp.get(), &reset, IBV_QP_STATE); };
    fail_in_turn("modify_qp", [&] {
        try {
            reliable.qp.connect(reliable.qp.address());
            return Undo(start_over);
        } catch (const std::system_error&) {
            check(start_over(), "resetting a queue pair");
            return Undo();
        }
    });
}

void fail_every_verb(const Device& device)
{
    ibv_context* const context = device.context();
    fail_in_turn("open_device", [&] { return created(ibv_open_device(context->device), ibv_close_device); });
    fail_in_turn("alloc_pd", [&] { return created(ibv_alloc_pd(context), ibv_dealloc_pd); });
    memory_verbs(device);
    queue_verbs(device);
    xrc_verbs(device);
    address_verbs(device);
}

} // namespace

int main(int argc, char** argv)
{
    try {
        if (argc != 2)
            throw std::invalid_argument("usage: fail_allocations DEVICE");
        fail_every_verb(Device(argv[1]));
        return 0;
    } catch (const std::exception& error) {
        std::cerr << "fail_allocations: " << error.what() << '\n';
        return 1;
    }
}

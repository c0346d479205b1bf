// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
#include "work/executor.hpp"

#include "work/doomed_request.hpp"
#include "work/injector.hpp"

namespace rxe {
namespace {

using Nak = Syndrome::Nak;

// How much a FLUSH writes back in one turn.
constexpr u32 write_back_budget = 256 * 1024;

u64 apply_atomic(const Train& request, u64& target)
{
    const std::atomic_ref word(target);
    switch (request.layout().operation) {
    case Operation::fetch_add:
        return word.fetch_add(request.swap_or_add);
    case Operation::compare_swap: {
        u64 found = request.compare;
        word.compare_exchange_strong(found, request.swap_or_add);
        return found;
    }
    default:
        word.store(load<u64>(request.payload.data()));
        return 0;
    }
}

} // namespace

Verdict Executor::execute(Turn& turn, const Train& request)
{
    const Verdict verdict = dispatch(turn, request);
    if (!is_transient(verdict.reason))
        abandon_request();
    return verdict;
}

[[gnu::always_inline]] inline Verdict Executor::dispatch(Turn& turn, const Train& request)
{
    if (const Reason reason = check_sequence(request); failed(reason))
        return {reason};

    Accessor who = qp_.accessor;
    if (qp_.service == Service::xrc) {
        if (!turn.xrc_srq || turn.xrc_srq->number() != request.xrc_srq)
            turn.xrc_srq = find_xrc_srq(qp_, request.xrc_srq);
        if (!turn.xrc_srq)
            return {Reason::no_such_srq};
        who.domain = turn.xrc_srq->domain();
    }

    if (Injector* injector = qp_.injector())
        if (const Verdict verdict = injector->on_request(turn, request); failed(verdict.reason))
            return verdict;

    const Operation operation = request.layout().operation;
    if (operation == Operation::send)
        return execute_send(turn, request, who);
    if (operation == Operation::write)
        return execute_write(turn, request, who);
    if (operation == Operation::read)
        return execute_read(turn, request, who);
    return operation == Operation::flush ? execute_flush(turn, request, who)
                                         : execute_atomic(turn, request, who);
}

Reason Executor::check_sequence(const Train& request) const
{
    const Layout layout = request.layout();
    const bool first = layout.has(trait::first);
    if (message_.operation != (first ? Operation::invalid : layout.operation) ||
        (!first && qp_.service == Service::xrc && request.xrc_srq != message_.xrc_srq))
        return qp_.reliable() ? Reason::opcode_sequence : Reason::broken_message;
    const u32 mtu = qp_.attributes.mtu;
    const bool fits = layout.has(trait::last) ? request.payload.size() <= request.packets * mtu
                                              : request.payload.size() == mtu;
    return fits ? Reason::none : Reason::request_length;
}

// On success, the lease's cursor is at the start of the range.
Verdict Executor::check_access(Turn& turn, Key key, const Accessor& who, Range range, Rights wanted) const
{
    if (!qp_.allows(wanted))
        return {Reason::qp_rights, Nak::access};
    if (range.length == 0) // C9-88: no key is checked
        return {};
    return {turn.lease.acquire(key, who, range, wanted), Nak::access};
}

// The train's first packet has been placed. This places as many of the others as need no new check.
Verdict Executor::advance_message(Turn& turn, const Train& request)
{
    if (request.layout().has(trait::last)) {
        message_ = {};
        return {.packets = request.packets};
    }
    message_.operation = request.layout().operation;
    message_.xrc_srq = request.xrc_srq;
    message_.received += request.payload.size();
    // The final byte of a WRITE has to come in a last packet.
    const u32 most = message_.operation == Operation::write ? message_.length - 1 : RXE_MAX_MESSAGE;
    const u32 others = turn.write_rest_of(request, most - message_.received);
    message_.received += others * request.payload.size();
    return {.packets = 1 + others};
}

Verdict Executor::execute_send(Turn& turn, const Train& request, const Accessor& who)
{
    Reason reason = receives_.claim(turn);
    if (reason == Reason::no_receive || reason == Reason::no_such_srq)
        return {reason};
    // An invalidation that has to wait may be of the very key that the data went through.
    const bool invalidates = request.layout().has(trait::ieth);
    if (!failed(reason) && !(invalidates && progress_ != 0))
        reason = receives_.place(turn, message_.received, request.payload);
    if (reason == Reason::receive_too_small && !qp_.reliable())
        return {Reason::short_receive}; // the receive stays in hand for the next message
    if (failed(reason))
        return {reason, reason == Reason::receive_too_small ? Nak::invalid_request : Nak::operation,
                ReceiveWork::status_for(reason)};

    if (invalidates) {
        progress_ = 1;
        turn.lease.release();
        reason = qp_.invalidate(Key(request.immediate), who, true);
        if (failed(reason))
            return {reason, Nak::access, RXE_WC_LOCAL_ACCESS};
    }
    if (request.layout().has(trait::last))
        receives_.complete(turn, request, message_.received + request.payload.size());
    return advance_message(turn, request);
}

Verdict Executor::execute_write(Turn& turn, const Train& request, const Accessor& who)
{
    const Layout layout = request.layout();
    if (layout.has(trait::first)) {
        message_.address = request.address;
        message_.key = request.key;
        message_.length = request.length;
    }
    const u32 rest = message_.length - message_.received;
    if (message_.length > RXE_MAX_MESSAGE ||
        (layout.has(trait::last) ? request.payload.size() != rest : request.payload.size() >= rest))
        return {Reason::request_length};

    // All the rest is checked, so a WRITE that would overrun changes nothing.
    const Verdict access = check_access(turn, message_.key, who, {message_.address + message_.received, rest},
                                        right::remote_write);
    if (failed(access.reason))
        return refuse_write(turn, request, access.reason);
    if (layout.has(trait::immediate)) {
        const Reason reason = receives_.claim(turn);
        if (reason == Reason::no_receive || reason == Reason::no_such_srq)
            return {reason};
        if (failed(reason))
            return {reason, Nak::operation, ReceiveWork::status_for(reason)};
    }
    if (const Reason reason = turn.lease.write(request.payload); failed(reason))
        return refuse_write(turn, request, reason);

    if (layout.has(trait::immediate))
        receives_.complete(turn, request, message_.length);
    return advance_message(turn, request);
}

// On RC, the receive that the immediate data was meant for reports the refusal too.
Verdict Executor::refuse_write(Turn& turn, const Train& request, Reason reason)
{
    if (const std::optional<DoomedRequest> doomed = DoomedRequest::parse(request); doomed && qp_.reliable()) {
        const bool in_receive = doomed->fails_receive && !failed(receives_.claim(turn));
        return {Reason::injected, doomed->nak, in_receive ? doomed->receive_status() : RXE_WC_FLUSHED};
    }
    const bool takes_receive = request.layout().has(trait::immediate) && qp_.reliable() &&
                               !is_transient(reason) && !failed(receives_.claim(turn));
    return {reason, Nak::access, takes_receive ? RXE_WC_LOCAL_ACCESS : RXE_WC_FLUSHED};
}

Verdict Executor::execute_read(Turn& turn, const Train& request, const Accessor& who)
{
    if (request.length > RXE_MAX_MESSAGE)
        return {Reason::request_length};
    return check_access(turn, request.key, who, {request.address, request.length}, right::remote_read);
}

// Compare-and-swap, fetch-and-add and ATOMIC WRITE.
Verdict Executor::execute_atomic(Turn& turn, const Train& request, const Accessor& who)
{
    constexpr u32 size = sizeof(u64);
    const bool is_write = request.layout().operation == Operation::atomic_write;
    if (is_write && (request.length != size || request.payload.size() != size))
        return {Reason::request_length};
    if (request.address % size != 0)
        return {Reason::misaligned};
    const Verdict access = check_access(turn, request.key, who, {request.address, size},
                                        is_write ? right::remote_write : right::remote_atomic);
    if (failed(access.reason))
        return access;
    Result<Bytes> target = turn.lease.next(size);
    if (!target)
        return {target.reason(), Nak::access};
    // A region's addresses need not be aligned as its memory is.
    if (reinterpret_cast<u64>(target->data()) % size != 0)
        return {Reason::misaligned};
    return {.value = apply_atomic(request, *reinterpret_cast<u64*>(target->data()))};
}

Verdict Executor::execute_flush(Turn& turn, const Train& request, const Accessor& who)
{
    using namespace flush_field;
    if (request.placement == 0 || request.placement > (global | persistent) ||
        request.selectivity > whole_region)
        return {Reason::bad_flush};
    const Rights wanted = ((request.placement & global) != 0 ? right::flush_global : Rights()) |
                          ((request.placement & persistent) != 0 ? right::flush_persistent : Rights());
    if (!qp_.allows(wanted))
        return {Reason::qp_rights, Nak::access};

    Result<Range> target = request.selectivity == whole_region
                               ? turn.lease.extent_of(request.key, who, wanted)
                               : Range{request.address, request.length};
    if (!target)
        return {target.reason(), Nak::access};
    const u64 done = std::min(progress_, target->length);
    const Range rest{target->start + done, target->length - done};
    if (const Reason reason = turn.lease.acquire(request.key, who, rest, wanted); failed(reason))
        return {reason, Nak::access};

    // Earlier WRITEs of this QP were made by a CPU, so a fence makes them visible to all.
    __sync_synchronize();
    return wanted.covers(right::flush_persistent) ? write_back(turn, rest) : Verdict{};
}

Verdict Executor::write_back(Turn& turn, Range range)
{
    for (u64 left = std::min<u64>(range.length, write_back_budget); left != 0;) {
        Result<Bytes> part = turn.lease.next(left);
        if (!part)
            return {part.reason(), Nak::access};
        rxe_host_persist(part->data(), part->size());
        progress_ += part->size();
        left -= part->size();
    }
    return {range.length > write_back_budget ? Reason::busy : Reason::none};
}

// A receive's completion tells of an error in it, and an event tells of any other (IBA 11.6.3.2).
void Executor::fail(Turn& turn, const Verdict& verdict)
{
    if (qp_.state() == RXE_QPS_ERROR)
        return;
    const bool in_receive = verdict.receive_status != RXE_WC_FLUSHED && receives_.has_claim();
    if (in_receive)
        receives_.complete_in_error(turn, verdict.receive_status, verdict.reason);
    qp_.fail(verdict.reason);
    if (verdict.nak == Nak::access)
        qp_.raise(RXE_EVENT_QP_ACCESS_ERROR);
    else if (!in_receive)
        qp_.raise(verdict.nak == Nak::operation ? RXE_EVENT_QP_FATAL : RXE_EVENT_QP_REQUEST_ERROR);
}

} // namespace rxe

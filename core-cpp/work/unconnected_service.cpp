// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
#include "work/unconnected_service.hpp"

#include "abi/engine.h"

namespace rxe {
namespace {

constexpr u32 max_contexts_per_turn = 2 * RXE_MAX_BURST;
// A peer needs one target. The others are left from its restarts or from copies of old CONNECTs, and this
// bounds the search among them.
constexpr u32 max_targets_per_peer = 4;
// A peer that has been heard from within this time keeps its place, whoever else wants one.
constexpr Time live_for = 250 * millisecond;
constexpr Time allocation_retry_gap = millisecond;
// Answers to forged addresses may wait seconds for ARP, in the room that the connections need. At this rate
// they take a fraction of it.
constexpr Time answer_gap = 4 * millisecond;
constexpr u32 most_answers_at_once = 64;

EeTable::Key key_of_addressee(const Train& train)
{
    return {Network(*train.datagram).source(), train.source,
            train.from_initiator ? EeContext::Role::target : EeContext::Role::initiator};
}

} // namespace

UnconnectedService::UnconnectedService(QpContext& qp, SendWork& sends, ReceiveWork& receives,
                                       const ReorderBudget& budget, u32 max_peers)
    : qp_(qp), send_pool_(sends.queue()),
      receive_pool_(qp, receives.queue(), receives.srq()), shared_{qp, sends, receives, send_pool_, budget},
      max_peers_(max_peers)
{
    receives.use_pool(receive_pool_);
}

// No send waits for a place among the initiators. There can be a busy one for each slot of the pool, and as
// many failed ones that have yet to flush a send in the ring.
u32 UnconnectedService::max_initiators() const
{
    return std::max(max_peers_, 2 * (shared_.sends.queue().capacity() + 1));
}

bool UnconnectedService::allocate()
{
    return table_.allocate(max_peers_ + max_initiators()) && receive_pool_.allocate(max_peers_);
}

void UnconnectedService::describe(rxe_qp_attributes& attributes, rxe_qp_status& status) const
{
    std::ranges::fill(attributes.path.destination, 0);
    status.outgoing_connections = table_.count(Role::initiator);
    status.incoming_connections = table_.count(Role::target);
}

// Contexts

EeContext* UnconnectedService::create(Role role, const EeContext::Introduction& introduction, Time now)
{
    Owned<EeContext> context = make_atomic<EeContext>(shared_, role, introduction, now);
    return context && context->allocate() ? &table_.add(std::move(context)) : nullptr;
}

void UnconnectedService::drop(Turn& turn, EeContext& context)
{
    if (unsettled_ == &context)
        settle(turn);
    std::ranges::replace(latest_, &context, static_cast<EeContext*>(nullptr));
    context.leave();
    table_.destroy(context);
}

void UnconnectedService::close(Turn& turn, EeContext& context)
{
    context.close(turn);
    drop(turn, context);
}

// One that waits for room or for a page loses its place there, and finds out whether it still has to wait.
void UnconnectedService::make_ready(EeContext& context)
{
    if (!context.is_ready)
        ready_.push_back(context);
    context.is_ready = true;
}

// Call this whenever sends may have completed. The bound on initiators counts on each idle one being listed.
void UnconnectedService::note_if_idle(EeContext& context)
{
    if (context.is_idle_initiator() && !AgeList::is_listed(context))
        idle_initiators_.push_back(context);
}

void UnconnectedService::settle(Turn& turn)
{
    if (unsettled_)
        unsettled_->settle(turn);
    unsettled_ = nullptr;
}

// Packets

EeContext* UnconnectedService::find(const Train& train) const
{
    EeContext* context = latest_[static_cast<u8>(train.from_initiator ? Role::target : Role::initiator)];
    if (context && context->has_id(train.connection) && context->peer() == train.source &&
        (train.is_direct() || context->address() == Network(*train.datagram).source()))
        return context;
    if (train.is_direct())
        return nullptr;
    context = table_.newest(key_of_addressee(train));
    while (context && !context->has_id(train.connection))
        context = EeTable::older_sibling(*context);
    if (context)
        warm_up(*context);
    return context;
}

[[gnu::noinline]] Intake UnconnectedService::accept(Turn& turn, Train& train)
{
    const ChargeScope charge(qp_.host);
    const Operation operation = train.layout().operation;
    if (operation == Operation::setup) {
        accept_setup(turn, train);
        train.pop(1);
        return Intake::taken;
    }

    EeContext* context = find(train);
    // The end that takes direct packets must send nothing.
    if (train.is_direct() && (!context || context->has_failed() || (unsettled_ && unsettled_ != context)))
        return Intake::blocked;
    if (!context) {
        accept_stray(turn, train);
    } else if (train.from_initiator ? is_response(operation) : is_request(operation)) {
        qp_.refuse(Reason::wrong_transport, train.packets);
    } else if (operation != Operation::close && operation != Operation::reset) {
        return deliver(turn, *context, train);
    } else if (context->role() == Role::target) {
        drop(turn, *context);
    } else {
        context->on_closed(turn, train);
        if (context->is_finished(turn.now))
            drop(turn, *context);
        else
            make_ready(*context);
    }
    train.pop(train.packets);
    return Intake::taken;
}

Intake UnconnectedService::deliver(Turn& turn, EeContext& context, Train& train)
{
    if (unsettled_ != &context)
        settle(turn);
    // The peer has given its earlier connections up, and their late packets must not run after these.
    while (EeContext* older = context.is_open() ? nullptr : EeTable::older_sibling(context))
        drop(turn, *older);
    if (!context.is_ready && context.role() == Role::target)
        targets_.push_back(context);
    latest_[static_cast<u8>(context.role())] = &context;
    const Intake intake = context.accept(turn, train);
    unsettled_ = turn.received.empty() ? nullptr : &context;
    note_if_idle(context);
    make_ready(context);
    return intake;
}

// Only a request has a sender that waits for an answer. The others may well outlive their connection.
void UnconnectedService::accept_stray(Turn& turn, const Train& train)
{
    const Operation operation = train.layout().operation;
    if (is_request(operation) || is_response(operation))
        qp_.refuse(Reason::no_such_connection, train.packets);
    if (is_request(operation) && train.from_initiator)
        answer(turn, train, reset_opcode, train.connection);
}

[[gnu::noinline]] void UnconnectedService::accept_setup(Turn& turn, const Train& packet)
{
    const std::optional<Setup> setup = Setup::parse(packet.payload);
    if (!setup || packet.from_initiator != (setup->kind == Setup::Kind::connect))
        return qp_.refuse(Reason::packet_opcode);
    if (setup->kind == Setup::Kind::connect)
        return accept_connect(turn, packet, *setup);

    EeContext* initiator = table_.newest(key_of_addressee(packet));
    if (initiator && initiator->nonce() != packet.connection)
        initiator = nullptr;
    if (setup->kind == Setup::Kind::release) {
        accept_release(turn, packet, *setup, initiator);
    } else if (initiator) {
        initiator->on_setup(turn, *setup);
        make_ready(*initiator);
    }
}

// This is all that a sender without the key can reach, and it allocates nothing for one.
void UnconnectedService::accept_connect(Turn& turn, const Train& packet, const Setup& setup)
{
    if (setup.qkey != qp_.attributes.qkey) {
        qp_.refuse(Reason::wrong_qkey);
        return answer(turn, packet, setup_opcode, packet.connection, Setup{Setup::Kind::wrong_qkey}.bytes());
    }

    u32 siblings = 0;
    EeContext* oldest = nullptr; // of those that are not open, which all but one are
    for (EeContext* target = table_.newest(key_of_addressee(packet)); target;
         target = EeTable::older_sibling(*target)) {
        if (target->nonce() == packet.connection)
            return target->on_connect(turn, setup);
        oldest = target->is_open() && oldest ? oldest : target;
        ++siblings;
    }

    if (siblings == max_targets_per_peer || table_.count(Role::target) == max_peers_) {
        qp_.refuse(Reason::too_many_peers);
        if (siblings == max_targets_per_peer)
            oldest->ask_for_release(turn);
        else
            ask_for_room(turn);
        return answer(turn, packet, setup_opcode, packet.connection, Setup{Setup::Kind::full}.bytes());
    }

    const rxe_path path = path_back(packet);
    EeContext* target = create(Role::target, {path, packet.source, setup.qkey, packet.connection}, turn.now);
    if (!target)
        return qp_.refuse(Reason::no_memory);
    qp_.count(RXE_COUNT_connections_accepted);
    targets_.push_back(*target);
    table_.wake_by(*target, target->deadline());
    target->on_connect(turn, setup);
}

// Only its initiator knows that no request is on its way, so a target is never dropped for room. The one that
// is asked goes to the back, as its peer may be dead or busy.
void UnconnectedService::ask_for_room(Turn& turn)
{
    EeContext& target = targets_.front();
    if (turn.now < target.active_at() + live_for)
        return;
    targets_.push_back(target);
    target.ask_for_release(turn);
}

void UnconnectedService::accept_release(Turn& turn, const Train& packet, const Setup& setup,
                                        EeContext* initiator)
{
    // The ACCEPT of that very connection may be on its way.
    if (initiator && !initiator->is_open() && !initiator->has_failed())
        return;
    if (!initiator || initiator->has_failed() || !initiator->has_id(setup.connection))
        answer(turn, packet, reset_opcode, setup.connection);
    else if (!initiator->has_sends())
        close(turn, *initiator);
}

rxe_path UnconnectedService::path_back(const Train& packet) const
{
    const Network network(*packet.datagram);
    rxe_path path = qp_.attributes.path;
    store(path.destination, network.source());
    path.traffic_class = network.traffic_class() & ~ecn_mask;
    return path;
}

// An answer is never longer than its packet, and draws no answer itself, so a forged source address gains
// nothing. A peer that gets none tries again.
void UnconnectedService::answer(Turn& turn, const Train& packet, u8 opcode, ConnectionId id,
                                ConstBytes payload)
{
    if (answered_until_ >= turn.now + most_answers_at_once * answer_gap)
        return;
    answered_until_ = std::max(answered_until_, turn.now) + answer_gap;
    Headers headers;
    headers.opcode = opcode;
    headers.destination = packet.source;
    headers.source = qp_.number;
    headers.from_initiator = !packet.from_initiator;
    headers.connection = id;
    static_cast<void>(send_alone(qp_, turn, path_back(packet), headers, payload));
}

// Sends

void UnconnectedService::take_sends(Turn& turn)
{
    if (unplaced_) {
        if ((place_at_ != never && turn.now < place_at_) || !place(turn, *unplaced_))
            return;
        unplaced_.reset();
    }
    Result<u32> published = send_pool_.published();
    if (!published)
        return qp_.fail_fatally(published.reason());
    turn.unfinished |= *published > Turn::max_wqes && !send_pool_.full();
    for (u32 left = std::min(*published, Turn::max_wqes); left != 0 && !send_pool_.full(); --left) {
        const u32 count = send_pool_.taken();
        const Taken send{send_pool_.take(), count};
        if (!place(turn, send)) {
            unplaced_ = send;
            return;
        }
    }
}

Result<AddressHandle> UnconnectedService::destination_of(const SendWqe& wqe) const
{
    const Ref<const AddressHandle> handle = qp_.device.handles.find(wqe.request.unconnected.handle);
    if (!handle || handle->domain != qp_.accessor.domain)
        return Reason::wqe_address;
    const rxe_path& own = qp_.attributes.path;
    if (Gid(handle->path.source) != Gid(own.source) || handle->path.network != own.network ||
        Gid(handle->path.destination).is_multicast())
        return Reason::wqe_address;
    if (handle->qpn == RXE_NO_QPN)
        return Reason::wqe_no_qpn;
    return *handle;
}

void UnconnectedService::refuse_send(u32 slot, rxe_wc_status status, Reason reason)
{
    send_pool_.release(slot);
    shared_.sends.complete(send_pool_[slot], status, reason);
}

void UnconnectedService::make_room_for_initiator(Turn& turn, Taken send)
{
    const u32 count = table_.count(Role::initiator);
    if (count < max_peers_ || idle_initiators_.empty())
        return;
    // Only at the limit is it worth looking past the first, and there one is sure to be found.
    for (u32 passed = 0; passed != count && idle_initiators_.front().has_yet_to_flush(send.count); ++passed) {
        idle_initiators_.push_back(idle_initiators_.front());
        if (count < max_initiators())
            return;
    }
    close(turn, idle_initiators_.front());
}

// Returns false if the send has to wait, and sees to it that there is another try.
bool UnconnectedService::place(Turn& turn, Taken send)
{
    place_at_ = never;
    const SendWqe& wqe = send_pool_[send.slot];
    Result<AddressHandle> to = destination_of(wqe);
    if (!to) {
        qp_.refuse(to.reason());
        refuse_send(send.slot, RXE_WC_LOCAL_QP_OPERATION, to.reason());
        return true;
    }

    const u32 qkey = qkey_to_send(qp_, wqe.request.unconnected.qkey);
    EeContext* initiator = table_.newest({Gid(to->path.destination), Qpn{to->qpn}, Role::initiator});
    if (initiator && !initiator->takes_send(send.count)) {
        // The completions of one peer stay in order.
        if (initiator->has_sends()) {
            turn.unfinished = true;
            return false;
        }
        drop(turn, *initiator);
        initiator = nullptr;
    }
    if (!initiator) {
        make_room_for_initiator(turn, send);
        initiator = create(Role::initiator, {to->path, Qpn{to->qpn}, qkey, ConnectionId{rxe_host_random()}},
                           turn.now);
    }
    if (!initiator) {
        place_at_ = turn.now + allocation_retry_gap;
        return false;
    }
    if (initiator != latest_[static_cast<u8>(Role::initiator)])
        warm_up(*initiator);
    AgeList::remove(*initiator);
    initiator->add_send(send.slot, qkey);
    make_ready(*initiator);
    return true;
}

// Running

[[gnu::noinline]] void UnconnectedService::work(Turn& turn, bool may_send, bool doorbell)
{
    const ChargeScope charge(qp_.host);
    if (may_send)
        take_sends(turn);
    const bool pool_was_full = send_pool_.full();
    if (qp_.state() == RXE_QPS_RTS) {
        wake(turn.now);
        run_all(turn, doorbell);
        fault_deadline_ = qp_.pager.deadline();
    }
    settle(turn);
    turn.unfinished |= may_send && pool_was_full && !send_pool_.full();
}

// Each context that holds doorbells is due within the longest hold.
void UnconnectedService::send_posted(Turn& turn)
{
    wake(turn.now + DoorbellBatch::longest_hold);
    work(turn, true, false);
}

void UnconnectedService::wake(Time until)
{
    for (u32 count = 0; count < max_contexts_per_turn && table_.earliest_deadline() <= until; ++count)
        make_ready(table_.take_earliest());
    // The fault has ended, or has become overdue. A failure is remembered for this turn alone, so they go
    // first.
    if (!qp_.pager.waiting() || qp_.pager.deadline() != fault_deadline_)
        ready_.prepend(awaiting_page_);
}

// A turn sends about as much as an RC QP's, to however many peers.
void UnconnectedService::run_all(Turn& turn, bool doorbell)
{
    const u64 bytes_end = qp_.totals.sent_bytes + u64{Turn::max_bursts} * RXE_MAX_BURST * qp_.attributes.mtu;
    Exchange* const exchange = turn.exchange;
    bool may_have_room = true;
    for (u32 count = 0; qp_.state() == RXE_QPS_RTS; ++count) {
        const bool waiter_is_next = may_have_room && !awaiting_room_.empty();
        if (!waiter_is_next && ready_.empty())
            break;
        if (count >= max_contexts_per_turn || qp_.totals.sent_bytes >= bytes_end) {
            turn.unfinished = true;
            break;
        }

        // Waiters have at most half of a turn, or they could starve the contexts that only owe an ACK.
        const bool takes_waiter = waiter_is_next && (count % 2 == 0 || ready_.empty());
        EeContext& context = unsettled_ ? *unsettled_ : (takes_waiter ? awaiting_room_ : ready_).front();
        WorkList::remove(context);
        context.is_ready = false;
        // An exchange has one peer, and another's queued packets would only make that one wait.
        turn.exchange = count == 0 && ready_.empty() ? exchange : nullptr;
        const u64 sent_before = qp_.totals.sent_bytes;
        const Outcome outcome = run(turn, context, doorbell && !takes_waiter);
        if (outcome == Outcome::unfinished)
            break;
        if (outcome == Outcome::awaits_room) {
            may_have_room = false;
            if (takes_waiter && qp_.totals.sent_bytes == sent_before)
                awaiting_room_.push_front(context);
        }
    }
    turn.exchange = exchange;
}

// The context is in no work list, and joins the one that its outcome calls for.
UnconnectedService::Outcome UnconnectedService::run(Turn& turn, EeContext& context, bool doorbell)
{
    const bool others_unfinished = std::exchange(turn.unfinished, false);
    turn.response_bursts = 0;
    context.work(turn, doorbell);
    unsettled_ = turn.received.empty() ? nullptr : &context;
    settle(turn);
    const bool unfinished = turn.unfinished;
    turn.unfinished |= others_unfinished;

    if (context.is_finished(turn.now)) {
        close(turn, context);
        return Outcome::done;
    }
    // Otherwise its probe timer would wake it for nothing, once for each message to a peer that is seldom
    // used.
    if (context.is_idle_initiator())
        table_.wake_at(context, context.deadline());
    else
        table_.wake_by(context, context.deadline());
    note_if_idle(context);

    if (unfinished) {
        make_ready(context);
        return Outcome::unfinished;
    }
    if (context.awaits_room()) {
        awaiting_room_.push_back(context);
        return Outcome::awaits_room;
    }
    // There is no telling whether it needs that page, but its timers stand still meanwhile.
    if (qp_.pager.waiting())
        awaiting_page_.push_back(context);
    return Outcome::done;
}

Time UnconnectedService::deadline() const
{
    return qp_.state() == RXE_QPS_RTS ? std::min(table_.earliest_deadline(), place_at_) : never;
}

[[gnu::noinline]] bool UnconnectedService::close_some(Turn& turn, Sends sends)
{
    const ChargeScope charge(qp_.host);
    settle(turn);
    const u32 in_use_before = send_pool_.in_use();
    for (u32 count = 0; !table_.empty(); ++count) {
        if (count == RXE_MAX_BURST || in_use_before - send_pool_.in_use() >= Turn::max_wqes)
            return false;
        EeContext& context = table_.take_earliest();
        if (sends == Sends::flush && context.has_sends())
            context.flush(turn);
        if (sends == Sends::discard || !context.has_sends())
            close(turn, context);
    }

    if (sends == Sends::flush && unplaced_)
        refuse_send(unplaced_->slot, RXE_WC_FLUSHED, Reason::none);
    if (sends == Sends::discard)
        receive_pool_.discard_spares();
    unplaced_.reset();
    place_at_ = never;
    send_pool_.release_all();
    shared_.sends.pass_over_taken();
    return true;
}

} // namespace rxe

// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
// Setting a channel up, breaking it, and holding each completion against the model.
#include "sim/channel.h"

#include <algorithm>

namespace native::sim {
namespace {

bool is_refusal(u32 status)
{
    return status == RXE_WC_REMOTE_INVALID_REQUEST || status == RXE_WC_REMOTE_ACCESS ||
           status == RXE_WC_REMOTE_OPERATION;
}

} // namespace

Channel::Channel(Stage& stage, Host& one, Host& other)
    : stage_(stage), type_(stage.random.pick<u32>({RXE_QP_RC, RXE_QP_RC, RXE_QP_RC, RXE_QP_RC,
                                                   RXE_QP_XRC_SEND, RXE_QP_UC, RXE_QP_UD})),
      sides_{Side(one), Side(other)}
{
    Random& random = stage.random;
    const auto number = static_cast<u16>(stage.next_id++);
    multicast_ = type_ == RXE_QP_UD && random.one_in(3);
    group_ = is_ipv4(one.node.address) ? ipv4_group(number) : ipv6_group(number);
    for (Side& side : sides_) {
        side.options = {
            .type = type_, .kernel = random.one_in(4), .entries = random.pick({3U, 15U, 31U}), .segments = 3};
        if (type_ == RXE_QP_XRC_SEND) {
            side.options.kernel = false;
            side.options.type = &side == &sides_[0] ? RXE_QP_XRC_SEND : RXE_QP_XRC_RECEIVE;
            side.inbox = &side.host.xrc;
        } else if (type_ == RXE_QP_RC && random.one_in(3)) {
            side.options.srq = &side.host.srq;
            side.inbox = &side.host.shared;
        } else {
            side.own_inbox =
                std::make_unique<Inbox>(stage, side.host.pd, [&side](const Segments& into, u64 id) {
                    return side.qp->try_receive(into, id);
                });
            side.inbox = side.own_inbox.get();
        }
        create_qp(side);
    }
}

void Channel::create_qp(Side& side)
{
    Host& host = side.host;
    side.qp = Stage::create<Qp>(side.options.type == RXE_QP_XRC_RECEIVE ? host.xrc_domain : host.pd,
                                side.options.kernel ? host.kernel_cq : host.user_cq, side.options);
    if (multicast_ && &side == &sides_[1])
        Stage::insist([&] { check(side.qp->attach(group_)); });
}

std::pair<Gid, u32> Channel::destination_of(const Side& side)
{
    if (multicast_ && &side == &sides_[0])
        return {group_, multicast_qpn};
    return {peer_of(side).host.node.address, peer_of(side).qp->number()};
}

void Channel::connect()
{
    Random& random = stage_.random;
    Settings settings{.mtu = random.pick({256U, 256U, 512U, 1024U, 4096U}),
                      .psn = random.one_in(2) ? psn_mask - random.below(100) : random.below(psn_mask)};
    for (Side& side : sides_)
        side.max_peer_reads = random.pick<u8>({1, 2, 4, 16});
    for (Side& side : sides_) {
        // The timeout outlasts any storm, so only the end of a peer uses up the retries.
        settings.timeout = random.pick<u8>({16, 16, 17});
        settings.min_rnr_timer = random.pick<u8>({1, 6, 12});
        side.max_reads = random.one_in(2) ? peer_of(side).max_peer_reads : random.pick<u8>({1, 16, 128});
        settings.max_reads = side.max_reads;
        settings.max_peer_reads = side.max_peer_reads;
        const Side& peer = peer_of(side);
        Stage::insist([&] { side.qp->connect(peer.host.node.address, peer.qp->number(), settings); });
        if (const auto [address, qpn] = destination_of(side); type_ == RXE_QP_UD)
            side.handle = Stage::create<AddressHandle>(side.host.pd, address, qpn);
        side.failed = side.blamed = side.hopeless = false;
        side.flushed_receives = 0;
        side.key_to_invalidate = 0;
        stage_.note("connected QP", side.qp->number(), side.options.type);
    }
    doomed_ = sabotaged_ = false;
    illegal_requests_ = 0;
}

void Channel::top_up_receives()
{
    for (Side& side : sides_) {
        const u32 state = side.qp->state();
        // A failed QP flushes as many as it is given.
        const bool sated = state == RXE_QPS_ERROR && side.flushed_receives > 8;
        if (side.options.type != RXE_QP_XRC_SEND && state != RXE_QPS_RESET && !sated)
            side.inbox->top_up(stage_.random.between(1, 3));
    }
}

void Channel::disturb()
{
    Random& random = stage_.random;
    Side& side = any_side();
    if (random.one_in(3)) {
        if (side.qp->state() == RXE_QPS_SQD)
            side.qp->move_to(RXE_QPS_RTS);
        else
            side.qp->drain_sends(); // it fails harmlessly if the QP has failed
    } else if (!buffers_.empty()) {
        Buffer& buffer = recent_buffer();
        if (random.one_in(2))
            buffer.relocate(random);
        else
            buffer.set_pages(Memory::Page::absent);
    }
}

Buffer& Channel::recent_buffer()
{
    return *buffers_[buffers_.size() - 1 - stage_.random.below(std::min<u64>(buffers_.size(), 8))].second;
}

void Channel::abandon(Side& side)
{
    stage_.totals.interrupted += side.outstanding.size();
    side.outstanding.clear();
    side.expected.clear();
    side.hopeless = true;
    if (side.own_inbox)
        side.own_inbox->forget();
}

// The caller has polled every CQ, so no completion of a QP that goes is left behind.
void Channel::sabotage()
{
    Random& random = stage_.random;
    Side& side = any_side();
    doomed_ = sabotaged_ = true;
    const u32 choice = random.below(7);
    stage_.note("sabotage of QP", side.qp->number(), choice);
    if (choice == 0) {
        side.qp->move_to(RXE_QPS_ERROR);
    } else if (choice == 1) {
        check(side.qp->move_to(RXE_QPS_RESET));
        abandon(side);
    } else if (choice == 2) {
        side.qp.reset();
        create_qp(side);
        abandon(side);
    } else if (choice == 3) {
        destroy_window_or_handle(side);
    } else if (!buffers_.empty()) {
        Buffer& buffer = recent_buffer();
        if (choice == 4)
            buffer.deregister();
        else if (choice == 5)
            buffer.revoke_rights();
        else
            buffer.set_pages(Memory::Page::unmapped);
    }
}

void Channel::destroy_window_or_handle(Side& side)
{
    if (const auto [address, qpn] = destination_of(side); side.handle)
        side.handle = Stage::create<AddressHandle>(side.host.pd, address, qpn);
    if (Loan* loan = find_loan(side, Loan::State::used)) {
        check(loan->window->destroy());
        loan->state = Loan::State::closed;
        loan->buffer->freeze();
    }
}

bool Channel::accept(const Host& host, const Completion& completion)
{
    for (Side& side : sides_) {
        if (&side.host != &host || side.qp->number() != completion.qpn)
            continue;
        stage_.note("completed", completion.id, completion.status);
        expect(completion.status == RXE_WC_SUCCESS || doomed_, "nothing fails on a healthy channel",
               completion.id);
        if ((completion.id & receive_bit) != 0)
            accept_receive(side, completion);
        else
            accept_send(side, completion);
        return true;
    }
    return false;
}

void Channel::accept_send(Side& side, const Completion& completion)
{
    const u64 id = completion.id;
    // Those before it succeeded in silence.
    for (;; side.outstanding.pop_front()) {
        expect(!side.outstanding.empty(), "a request completes once", id);
        const Operation& oldest = side.outstanding.front();
        if (oldest.request.work.id == id)
            break;
        expect((oldest.request.work.flags & RXE_WR_SIGNALED) == 0 && !side.failed,
               "requests complete in order", id);
        check_success(oldest);
    }

    const Operation operation = std::move(side.outstanding.front());
    side.outstanding.pop_front();
    // A peer that refuses a request answers no retry, so a READ before it whose data was lost is flushed.
    const bool flushed = completion.status == RXE_WC_FLUSHED;
    expect(!side.failed || flushed || (!side.blamed && is_refusal(completion.status)),
           "after an error, the rest is flushed", id);
    if (completion.status == RXE_WC_SUCCESS) {
        expect((operation.request.work.flags & RXE_WR_SIGNALED) != 0, "an unsignalled success is silent", id);
        expect(completion.opcode == operation.opcode, "a completion has its request's opcode", id);
        return check_success(operation);
    }
    const bool as_foretold = completion.status == operation.verdict;
    if (stage_.calm && !sabotaged_ && illegal_requests_ == 1 && side.hopeless && !side.failed)
        expect(as_foretold, "the illegal request is the first to fail, with its own status", id);
    (as_foretold ? stage_.totals.refused : stage_.totals.interrupted)++;
    side.failed = true;
    side.blamed |= !flushed;
}

void Channel::check_success(const Operation& operation)
{
    const u64 id = operation.request.work.id;
    stage_.totals.succeeded++;
    expect(operation.verdict == RXE_WC_SUCCESS, "an illegal request never succeeds", id);
    if (!operation.local_result.empty())
        expect(operation.local->starts_with(operation.local_result),
               "a READ or an atomic returns the right bytes", id);
    if (!operation.remote_result.empty() && reliable())
        expect(operation.remote->starts_with(operation.remote_result),
               "a WRITE is placed, and an atomic runs exactly once", id);
    if (Loan* loan = operation.loan; loan != nullptr && loan->state == Loan::State::binding) {
        loan->state = Loan::State::open;
    } else if (loan != nullptr) {
        loan->state = Loan::State::closed;
        loan->buffer->freeze();
    }
}

bool Channel::matches(const Message& message, const Completion& completion, const Buffer& buffer) const
{
    const u32 grh = type_ == RXE_QP_UD ? grh_bytes : 0;
    if (completion.opcode != message.opcode || completion.length != grh + message.bytes.size() ||
        completion.flags != (message.flags | (grh != 0 ? RXE_WC_GRH : 0)) ||
        (message.flags != 0 && completion.immediate != message.immediate))
        return false;
    if (message.written)
        return message.written->starts_with(message.bytes);
    const Bytes received = buffer.read(completion.length);
    return std::equal(message.bytes.begin(), message.bytes.end(), received.begin() + grh);
}

void Channel::accept_receive(Side& side, const Completion& completion)
{
    const std::unique_ptr<Buffer> buffer = side.inbox->take(completion.id, side.own_inbox != nullptr);
    side.flushed_receives += completion.status == RXE_WC_FLUSHED ? 1 : 0;
    if (completion.status != RXE_WC_SUCCESS || !reliable())
        buffer->allow_anything();
    if (completion.status == RXE_WC_SUCCESS && reliable()) {
        expect(!side.expected.empty() && matches(side.expected.front(), completion, *buffer),
               "reliable messages arrive once, intact and in order", completion.id);
        const Message& message = side.expected.front();
        if (!message.written)
            buffer->plan(message.bytes);
        if (message.invalidates != nullptr) {
            message.invalidates->state = Loan::State::closed;
            message.invalidates->buffer->freeze();
        }
        if (message.source_key != 0)
            side.key_to_invalidate = message.source_key;
        side.expected.pop_front();
    } else if (completion.status == RXE_WC_SUCCESS) {
        const auto sent =
            std::find_if(side.expected.begin(), side.expected.end(),
                         [&](const Message& message) { return matches(message, completion, *buffer); });
        expect(sent != side.expected.end(),
               "an unreliable message arrives intact, and once unless the network repeats it", completion.id);
        if (!stage_.duplicates)
            side.expected.erase(sent);
    }
    buffer->verify(completion.id);
}

void Channel::wind_down()
{
    for (Side& side : sides_) {
        if (side.qp->state() == RXE_QPS_SQD)
            side.qp->move_to(RXE_QPS_RTS);
        if (!side.outstanding.empty() &&
            (side.outstanding.back().request.work.flags & RXE_WR_SIGNALED) == 0) {
            Operation last = make_send(side);
            last.request.flag(RXE_WR_SIGNALED);
            submit(side, std::move(last));
        }
    }
}

bool Channel::idle() const
{
    return std::all_of(sides_.begin(), sides_.end(), [this](const Side& side) {
        return side.outstanding.empty() && (doomed_ || !reliable() || side.expected.empty());
    });
}

void Channel::close()
{
    doomed_ = true;
    for (Side& side : sides_)
        side.qp->move_to(RXE_QPS_ERROR);
}

void Channel::verify()
{
    for (Side& side : sides_) {
        expect(!side.own_inbox || side.own_inbox->empty(), "every receive completes", side.qp->number());
        side.expected.clear();
        side.loans.clear();
        side.last_target.reset();
    }
    for (const auto& [id, buffer] : buffers_)
        buffer->verify(id);
    buffers_.clear();
}

} // namespace native::sim

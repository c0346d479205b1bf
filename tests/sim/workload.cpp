// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
// The requests that a seed makes, each with the result that the specification gives it.
#include <algorithm>
#include <cstring>
#include <utility>

#include "sim/channel.h"

namespace native::sim {
namespace {

constexpr u32 every_right = access::all | access::persist;
constexpr u32 word = sizeof(u64);

} // namespace

std::shared_ptr<Buffer> Channel::new_buffer(const Domain& pd, u32 size, u32 rights)
{
    return buffers_.emplace_back(stage_.next_id, std::make_shared<Buffer>(stage_, pd, size, rights)).second;
}

u32 Channel::some_size()
{
    const u32 longest = stage_.longest_message;
    return stage_.random.between(0, stage_.random.pick({8U, std::min(300U, longest), longest, longest}));
}

// A kernel client may register it on the way.
std::shared_ptr<Buffer> Channel::local_buffer(Side& side, u32 size)
{
    std::shared_ptr<Buffer> buffer = new_buffer(side.host.pd, size, access::local_write);
    if (side.options.kernel && type_ != RXE_QP_UD && side.outstanding.size() + 3 <= side.options.entries &&
        stage_.random.one_in(3))
        submit(side, {buffer->register_fast(), RXE_WC_REGISTER});
    return buffer;
}

Operation Channel::make_send(Side& side)
{
    Random& random = stage_.random;
    const u32 size = type_ == RXE_QP_UD ? std::min(some_size(), RXE_MAX_MTU) : some_size();
    const std::shared_ptr<Buffer> source = local_buffer(side, size);
    Operation operation{wr::send(source->pieces(random)), RXE_WC_SEND};
    Message& message = operation.message.emplace(Message{.bytes = source->planned()});
    if (size > 0 && size <= side.options.inline_bytes && random.one_in(2))
        operation.request.inlined(source->planned());
    operation.local = source;

    Loan* loan = type_ == RXE_QP_RC ? find_loan(peer_of(side), Loan::State::used) : nullptr;
    if (loan != nullptr && loan->type == 2 && !side.hopeless) {
        // The fence lets a READ through the window end first.
        operation.request.invalidating(loan->range.key).fenced();
        loan->state = Loan::State::closing;
        message.invalidates = loan;
        message.flags = RXE_WC_WITH_INV;
    } else if (side.key_to_invalidate != 0) {
        operation.request.invalidating(std::exchange(side.key_to_invalidate, 0));
        message.flags = RXE_WC_WITH_INV;
    } else if (random.one_in(3)) {
        operation.request.immediate(random.below(~0U));
        message.flags = RXE_WC_WITH_IMM;
    }
    message.immediate = operation.request.work.immediate;
    return operation;
}

Operation Channel::make_write(Side& side, const std::shared_ptr<Buffer>& target, const rxe_segment& range,
                              bool legal)
{
    const std::shared_ptr<Buffer> source = local_buffer(side, target->size());
    Operation operation{wr::write(source->pieces(stage_.random), range), RXE_WC_WRITE};
    operation.remote = target;
    operation.remote_result = source->planned();
    if (legal)
        target->plan(source->planned());
    if (stage_.random.one_in(3)) {
        operation.request.immediate(stage_.random.below(~0U));
        operation.message = Message{.opcode = RXE_WC_RECEIVE_WRITE_IMM,
                                    .bytes = source->planned(),
                                    .flags = RXE_WC_WITH_IMM,
                                    .immediate = operation.request.work.immediate,
                                    .written = target};
    }
    return operation;
}

Operation Channel::make_read(Side& side, const std::shared_ptr<Buffer>& target, const rxe_segment& range,
                             bool legal)
{
    const std::shared_ptr<Buffer> into = local_buffer(side, target->size());
    Operation operation{wr::read(into->pieces(stage_.random), range), RXE_WC_READ};
    operation.local = into;
    operation.local_result = target->planned();
    if (legal)
        into->plan(target->planned());
    return operation;
}

Operation Channel::make_atomic(Side& side, const std::shared_ptr<Buffer>& target, const rxe_segment& range,
                               bool legal)
{
    Random& random = stage_.random;
    const std::shared_ptr<Buffer> result = local_buffer(side, word);
    u64 old = 0;
    std::memcpy(&old, target->planned().data(), word);
    const u64 operand = random.next();
    const bool hit = random.one_in(2);

    Operation operation{wr::fetch_add(result->all(), range, operand), RXE_WC_FETCH_ADD};
    operation.remote_result = bytes_of(old + operand);
    if (random.one_in(2)) {
        operation = {wr::compare_swap(result->all(), range, hit ? old : ~old, operand), RXE_WC_COMPARE_SWAP};
        operation.remote_result = bytes_of(hit ? operand : old);
    }
    operation.local = result;
    operation.local_result = bytes_of(old);
    operation.remote = target;
    if (legal) {
        result->plan(operation.local_result);
        target->plan(operation.remote_result);
    }
    return operation;
}

// Each target is changed at most once, so that the model need only know its old and its new bytes.
Operation Channel::make_access(Side& side)
{
    Random& random = stage_.random;
    Side& peer = peer_of(side);
    const bool legal = !side.hopeless;
    if (const std::shared_ptr<Buffer> last = std::exchange(side.last_target, nullptr);
        last && random.one_in(2)) {
        if (!side.last_was_read) // it must see what was just written
            return make_read(side, last, last->all(), legal);
        Operation overwrite = make_write(side, last, last->all(), legal);
        overwrite.request.fenced(); // the READ before it must not
        return overwrite;
    }

    Loan* loan = find_loan(peer, Loan::State::open);
    const std::shared_ptr<Buffer> target =
        loan != nullptr ? loan->buffer : new_buffer(peer.host.pd, some_size(), every_right);
    const rxe_segment range = loan != nullptr ? loan->range : target->all();
    const u32 choice = reliable() ? random.below(8) : 0;
    if (loan != nullptr)
        loan->state = Loan::State::used;
    else if (reliable() && choice < 7)
        side.last_target = target;
    side.last_was_read = choice == 2 || choice == 3;

    if (side.last_was_read)
        return make_read(side, target, range, legal);
    if (choice < 2 || target->size() < word)
        return make_write(side, target, range, legal);
    if (choice < 6)
        return make_atomic(side, target, range, legal);
    if (choice == 7)
        return {wr::flush(range, random.pick<u8>({1, 2, 3}), random.pick<u8>({0, 1})), RXE_WC_FLUSH};
    Operation store{wr::atomic_write(range, random.next()), RXE_WC_ATOMIC_WRITE};
    store.remote = target;
    store.remote_result = store.request.inline_data;
    if (legal)
        target->plan(store.remote_result);
    return store;
}

Operation Channel::make_illegal(Side& side)
{
    Random& random = stage_.random;
    Side& peer = peer_of(side);
    const u32 size = std::max(some_size(), word) & ~(word - 1);
    const u32 kind = reliable() ? random.below(3) : 0;
    const u32 needed = std::array{access::write, access::read, access::atomic}[kind];
    const u32 flaw = random.below(6);

    std::shared_ptr<Buffer> target = new_buffer(flaw == 0 ? peer.host.srq_pd : peer.host.pd, size,
                                                flaw == 1 ? every_right & ~needed : every_right);
    rxe_segment range = target->all();
    Loan* closed = find_loan(peer, Loan::State::closed);
    Loan* open = find_loan(peer, Loan::State::open);
    u32 overrun = 0;
    if (flaw == 2) {
        overrun = kind == 2 ? size : 1;
    } else if (flaw == 3) {
        range.addr -= kind == 2 ? word : 1;
    } else if (flaw == 4 && closed != nullptr) {
        target = closed->buffer;
        range = closed->range;
    } else if (flaw == 5 && open != nullptr) { // inside the region, but outside the window
        target = open->buffer;
        range = open->range;
        if (kind == 2 || random.one_in(2))
            range.addr -= word;
        else
            overrun = word;
    } else if (flaw >= 4) {
        range.key ^= 1U << random.below(8);
    }
    range.addr += overrun;

    Operation operation = kind == 0   ? make_write(side, target, range, false)
                          : kind == 1 ? make_read(side, target, range, false)
                                      : make_atomic(side, target, range, false);
    operation.message.reset();
    // A long READ is asked for in pieces, and those before the last are in bounds.
    if (kind == 1 && overrun != 0)
        operation.local->plan(part(target->planned(), overrun, target->size() - overrun));
    // UC drops it in silence.
    if (reliable())
        operation.verdict = RXE_WC_REMOTE_ACCESS;
    return operation;
}

Loan* Channel::find_loan(Side& lender, Loan::State state)
{
    for (Loan& loan : lender.loans)
        if (loan.state == state && stage_.random.one_in(2))
            return &loan;
    return nullptr;
}

Operation Channel::make_bind(Side& side)
{
    Random& random = stage_.random;
    Loan& loan = side.loans.emplace_back();
    loan.type = random.between(1, 2);
    loan.buffer = new_buffer(side.host.pd, std::max(some_size(), word), every_right);
    loan.buffer->widen_region();
    loan.window = Stage::create<Window>(side.host.pd, loan.type);
    const bool zero_based = loan.type == 2 && random.one_in(2);
    const rxe_segment range = loan.buffer->all();
    loan.range = {zero_based ? 0 : range.addr, range.length, loan.window->next_key()};

    const u32 rights = access::remote | access::persist | (zero_based ? access::zero_based : 0);
    Operation operation{wr::bind(*loan.window, range, rights), RXE_WC_BIND};
    operation.loan = &loan;
    return operation;
}

std::optional<Operation> Channel::make_revocation(Side& side)
{
    Loan* loan = find_loan(side, stage_.random.one_in(4) ? Loan::State::used : Loan::State::open);
    if (loan == nullptr)
        return {};
    if (loan->state == Loan::State::used) // perhaps in the middle of a message
        doomed_ = sabotaged_ = true;
    loan->state = Loan::State::closing;
    Operation operation = loan->type == 2 ? Operation{wr::invalidate(loan->range.key), RXE_WC_LOCAL_INV}
                                          : Operation{wr::bind(*loan->window, {}, 0), RXE_WC_BIND};
    operation.loan = loan;
    return operation;
}

void Channel::submit(Side& side, Operation operation)
{
    Side& peer = peer_of(side);
    Request& request = operation.request;
    request.id(stage_.next_id++).to_srq(peer.host.xrc_srq.number());
    if (type_ == RXE_QP_UD) {
        const auto [destination, qpn] = destination_of(side);
        request.to(side.handle->number, qpn, default_qkey);
        request.path = side.host.node.path_to(destination);
        request.work.datagram.flags =
            side.options.kernel ? 0 : stage_.random.below(2) * RXE_DATAGRAM_HANDLE_QPN;
    }
    stage_.note("posting", request.work.id, request.work.opcode);
    if (side.qp->try_post(request) != 0) {
        expect(sabotaged_, "a healthy QP with room takes a request", request.work.id);
        return;
    }
    if (operation.message && !side.hopeless)
        peer.expected.push_back(std::move(*operation.message));
    if (operation.verdict != RXE_WC_SUCCESS) {
        illegal_requests_++;
        side.hopeless = doomed_ = true;
    }
    side.outstanding.push_back(std::move(operation));
}

// A program may have more READs and atomics allowed than its peer, as long as it does not use them.
bool Channel::may_ask_for_a_response(const Side& side)
{
    const auto awaits_response = [](const Operation& operation) {
        const u32 opcode = operation.opcode;
        return opcode == RXE_WC_READ || opcode == RXE_WC_COMPARE_SWAP || opcode == RXE_WC_FETCH_ADD ||
               opcode == RXE_WC_FLUSH || opcode == RXE_WC_ATOMIC_WRITE;
    };
    const u8 limit = peer_of(side).max_peer_reads;
    return side.max_reads <= limit ||
           std::count_if(side.outstanding.begin(), side.outstanding.end(), awaits_response) < limit;
}

// Storage clients have the key of a fast region killed while its transfer may still be retried: by an
// unfenced invalidation behind it, or by the peer's reply.
void Channel::submit_and_invalidate(Side& side, Operation operation)
{
    const u32 key = operation.local->all().key;
    const bool by_peer = type_ == RXE_QP_RC && operation.opcode == RXE_WC_SEND && stage_.random.one_in(2);
    if (by_peer)
        operation.message->source_key = key;
    submit(side, std::move(operation));
    if (!by_peer && side.outstanding.size() + 2 <= side.options.entries)
        submit(side, {wr::invalidate(key), RXE_WC_LOCAL_INV});
}

void Channel::post_something()
{
    Random& random = stage_.random;
    Side& side = type_ == RXE_QP_XRC_SEND ? sides_[0] : any_side();
    // One place stays free for wind_down().
    if (side.outstanding.size() + 2 > side.options.entries || (side.hopeless && !reliable()))
        return;

    const u32 choice = type_ == RXE_QP_UD ? 0 : random.below(80);
    const bool may_lend = type_ != RXE_QP_XRC_SEND && !side.options.kernel;
    std::optional<Operation> operation;
    if (choice < 20 || !may_ask_for_a_response(side))
        operation = make_send(side);
    else if (choice == 20)
        operation = make_illegal(side);
    else if (choice < 30 && may_lend)
        operation = make_bind(side);
    else if (choice < 35 && may_lend)
        operation = make_revocation(side);
    else
        operation = make_access(side);
    if (!operation)
        return;
    if (operation->loan == nullptr && side.outstanding.size() + 3 <= side.options.entries && random.one_in(3))
        operation->request.unsignaled();
    if (operation->local && operation->local->is_fast())
        submit_and_invalidate(side, std::move(*operation));
    else
        submit(side, std::move(*operation));
}

} // namespace native::sim

// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
// Two QPs that talk to each other, and the model of what each has been asked to do.
//
// The model knows nothing of packets. While nothing has been done to break a channel, every request must
// succeed. Once it is doomed any request may fail, but the rules of order and of memory still hold.
#pragma once

#include <deque>

#include "sim/inbox.h"

namespace native::sim {

// A window that one side has bound for the other to use.
struct Loan {
    enum class State { binding, open, used, closing, closed };

    std::shared_ptr<Buffer> buffer;
    std::unique_ptr<Window> window;
    rxe_segment range{};
    u32 type = 0;
    State state = State::binding;
};

// What a receive should show.
struct Message {
    u32 opcode = RXE_WC_RECEIVE;
    Bytes bytes{};
    u32 flags = 0;
    u32 immediate = 0;
    std::shared_ptr<Buffer> written{}; // by a WRITE with immediate data
    Loan* invalidates = nullptr;
    u32 source_key = 0; // of a fast region, which the receiver may invalidate in its reply
};

struct Operation {
    Request request;
    u32 opcode;
    rxe_wc_status verdict = RXE_WC_SUCCESS;
    std::shared_ptr<Buffer> local{};
    std::shared_ptr<Buffer> remote{};
    // What each starts with after a success.
    Bytes local_result{};
    Bytes remote_result{};
    std::optional<Message> message{};
    Loan* loan = nullptr;
};

struct Side : Pinned {
    explicit Side(Host& on) : host(on) {}

    Host& host;
    QpOptions options;
    std::unique_ptr<Qp> qp;
    std::unique_ptr<Inbox> own_inbox;
    Inbox* inbox = nullptr;
    std::unique_ptr<AddressHandle> handle;

    std::deque<Operation> outstanding;
    std::deque<Message> expected; // from the other side
    std::deque<Loan> loans;
    std::shared_ptr<Buffer> last_target;
    u8 max_reads = 0;
    u8 max_peer_reads = 0;
    u32 key_to_invalidate = 0; // the other side's
    u32 flushed_receives = 0;
    bool last_was_read = false;
    bool failed = false;   // a completion has shown an error
    bool blamed = false;   // one other than a flush
    bool hopeless = false; // it has posted something illegal, so nothing later may happen
};

class Channel : Pinned {
public:
    Channel(Stage& stage, Host& one, Host& other);

    // channel.cpp: the connection and the checks
    void connect();
    void top_up_receives();
    // Something that a program may do at any time, or that breaks the channel.
    void disturb();
    void sabotage();
    // Returns false if the completion belongs to another channel.
    bool accept(const Host& host, const Completion& completion);
    // Makes sure that all that is outstanding will complete.
    void wind_down();
    bool idle() const;
    // Flushes both QPs, so that every receive can be accounted for.
    void close();
    void verify();

    // workload.cpp
    void post_something();

private:
    bool reliable() const { return type_ == RXE_QP_RC || type_ == RXE_QP_XRC_SEND; }
    Side& peer_of(const Side& side) { return sides_[&side == &sides_[0] ? 1 : 0]; }
    Side& any_side() { return sides_[stage_.random.below(2)]; }
    void create_qp(Side& side);
    std::pair<Gid, u32> destination_of(const Side& side);
    Buffer& recent_buffer();
    void destroy_window_or_handle(Side& side);
    void abandon(Side& side);
    void accept_send(Side& side, const Completion& completion);
    void check_success(const Operation& operation);
    void accept_receive(Side& side, const Completion& completion);
    bool matches(const Message& message, const Completion& completion, const Buffer& buffer) const;

    std::shared_ptr<Buffer> new_buffer(const Domain& pd, u32 size, u32 rights);
    u32 some_size();
    Operation make_send(Side& side);
    Operation make_access(Side& side);
    Operation make_write(Side& side, const std::shared_ptr<Buffer>& target, const rxe_segment& range,
                         bool legal);
    Operation make_read(Side& side, const std::shared_ptr<Buffer>& target, const rxe_segment& range,
                        bool legal);
    Operation make_atomic(Side& side, const std::shared_ptr<Buffer>& target, const rxe_segment& range,
                          bool legal);
    Operation make_illegal(Side& side);
    Operation make_bind(Side& side);
    Loan* find_loan(Side& lender, Loan::State state);
    std::optional<Operation> make_revocation(Side& side);
    std::shared_ptr<Buffer> local_buffer(Side& side, u32 size);
    bool may_ask_for_a_response(const Side& side);
    void submit_and_invalidate(Side& side, Operation operation);
    void submit(Side& side, Operation operation);

    Stage& stage_;
    const u32 type_;
    bool doomed_ = false;
    bool sabotaged_ = false; // even on a calm network, statuses cannot be predicted
    u32 illegal_requests_ = 0;
    Gid group_{};
    bool multicast_ = false;
    // Declared first, because windows must go before their regions.
    std::vector<std::pair<u64, std::shared_ptr<Buffer>>> buffers_;
    std::array<Side, 2> sides_;
};

} // namespace native::sim

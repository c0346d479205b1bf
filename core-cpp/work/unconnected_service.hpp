// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
// What an unconnected QP does with its turns. It gives each send and each packet to the end-to-end context of
// its peer, makes and drops those contexts, and runs the ones that have work, in turn.
//
// No step walks over all contexts, so the cost of a message does not depend on their number.
#pragma once

#include "work/ee_table.hpp"

namespace rxe {

class UnconnectedService : Immovable {
public:
    UnconnectedService(QpContext& qp, SendWork& sends, ReceiveWork& receives, const ReorderBudget& budget,
                       u32 max_peers);
    [[nodiscard]] bool allocate();

    // These are those of ReliableService. The first three mean nothing here.
    void set_send_psn(Psn /*psn*/) {}
    void set_receive_psn(Psn /*psn*/) {}
    void stop() {}
    void describe(rxe_qp_attributes& attributes, rxe_qp_status& status) const;
    Intake accept(Turn& turn, Train& train);
    void work(Turn& turn, bool may_send, bool doorbell);
    void send_posted(Turn& turn);
    Time deadline() const;

    // For a QP that has left RTS. Ends a turn's worth of connections, and returns whether all have gone.
    enum class Sends : u8 { flush, discard };
    [[nodiscard]] bool close_some(Turn& turn, Sends sends);
    bool is_closed() const { return table_.empty() && !unplaced_; }

private:
    using Role = EeContext::Role;
    using WorkList = List<EeContext, ByWork>;
    using AgeList = List<EeContext, ByAge>;

    // A send that has left the ring, and the pool's count before it did.
    struct Taken {
        u32 slot;
        u32 count;
    };

    // Contexts
    EeContext* create(Role role, const EeContext::Introduction& introduction, Time now);
    void drop(Turn& turn, EeContext& context);
    void close(Turn& turn, EeContext& context);
    void make_ready(EeContext& context);
    void note_if_idle(EeContext& context);
    void settle(Turn& turn);

    // Packets
    EeContext* find(const Train& train) const;
    Intake deliver(Turn& turn, EeContext& context, Train& train);
    void accept_stray(Turn& turn, const Train& train);
    void accept_setup(Turn& turn, const Train& packet);
    void accept_connect(Turn& turn, const Train& packet, const Setup& setup);
    void accept_release(Turn& turn, const Train& packet, const Setup& setup, EeContext* initiator);
    void ask_for_room(Turn& turn);
    rxe_path path_back(const Train& packet) const;
    void answer(Turn& turn, const Train& packet, u8 opcode, ConnectionId id, ConstBytes payload = {});

    // Sends
    void take_sends(Turn& turn);
    [[nodiscard]] bool place(Turn& turn, Taken send);
    void make_room_for_initiator(Turn& turn, Taken send);
    u32 max_initiators() const;
    Result<AddressHandle> destination_of(const SendWqe& wqe) const;
    void refuse_send(u32 slot, rxe_wc_status status, Reason reason);

    // Running
    enum class Outcome : u8 { done, awaits_room, unfinished };
    void wake(Time until);
    void run_all(Turn& turn, bool doorbell);
    Outcome run(Turn& turn, EeContext& context, bool doorbell);

    QpContext& qp_;
    SendPool send_pool_;
    ReceivePool receive_pool_;
    const EeContext::Shared shared_;
    const u32 max_peers_;

    WorkList ready_;
    WorkList awaiting_room_;
    WorkList awaiting_page_;
    AgeList idle_initiators_; // the longest idle first
    AgeList targets_;         // the longest silent first
    EeTable table_;

    // Of each role, the context that had the latest packet. Direct packets, which have no addresses, can
    // reach only these.
    std::array<EeContext*, 2> latest_{};
    // The receive completions that wait in the turn are this one's.
    EeContext* unsettled_ = nullptr;
    std::optional<Taken> unplaced_;
    Time answered_until_ = 0;     // the time that answers without a connection have used up
    Time place_at_ = never;       // when there may be memory for its context
    Time fault_deadline_ = never; // the pager's, as the contexts that await the page last saw it
};

} // namespace rxe

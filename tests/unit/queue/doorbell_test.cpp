// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
// The doorbells of a stream of small sends are held back, which must change nothing but the bursts.
#include "unit/fixture.h"

namespace native {
namespace {

class HeldDoorbells : public Connected {
protected:
    // Leaves one send held.
    HeldDoorbells()
    {
        while (posted < 30) {
            post_next();
            if (writes_sent() != posted)
                return;
            world.run_for(30 * us);
        }
        ADD_FAILURE() << "no doorbell was held";
    }

    void post_next() { a.qp.post(wr::write(a.at(0, 8), b.at(0, 8)).id(posted++).unsignaled()); }
    u64 writes_sent() const { return link.sent(op::write_only).size(); }

    u64 posted = 0;
};

TEST_F(HeldDoorbells, TheSendsLeaveTogetherWhenTheStreamEnds)
{
    post_next();
    post_next();
    EXPECT_EQ(writes_sent(), posted - 3);
    world.run_for(100 * us);
    const std::vector<Sent> writes = link.sent(op::write_only);
    ASSERT_EQ(writes.size(), posted);
    EXPECT_EQ(writes[posted - 3].time, writes.back().time);
}

TEST_F(HeldDoorbells, ASendThatIsWaitedForEndsTheHold)
{
    a.qp.post(wr::write(a.at(0, 8), b.at(0, 8)));
    EXPECT_EQ(writes_sent(), posted + 1);
}

TEST_F(HeldDoorbells, ABrokenRingFailsTheQpAndFlushesWhatWasHeld)
{
    a.qp.send_ring.header().producer = 0x80000001;
    a.qp.ring_doorbell();
    const std::vector<Completion> flushed = a.cq.drain();
    ASSERT_FALSE(flushed.empty());
    EXPECT_EQ(flushed.back().id, posted - 1);
    EXPECT_EQ(flushed.back().status, RXE_WC_FLUSHED);
    EXPECT_TRUE(failed_because(a.qp, RXE_REASON_ring_index));
}

} // namespace
} // namespace native

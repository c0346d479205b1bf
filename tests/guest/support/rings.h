// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
// Going behind the provider's back, to the rings that it shares with the driver.
#pragma once

#include "support/queue_pair.h"

#include <rdma/rdma_user_rxe.h>

#include <set>

namespace verbs {

// Every ring that this process has mapped.
std::set<rxe_queue_buf*> mapped_rings();

// Writes one of uverbs' commands, whose answer may have that many words. Returns 0 or an errno.
int write_command(ibv_context* context, uint32_t code, const void* body, size_t size, uint16_t answer_words);

// Sends a POST_SEND command without requests. False if the driver refuses it.
bool ring_doorbell(const QueuePair& qp);

} // namespace verbs

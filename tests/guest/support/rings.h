// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
// Going behind the provider's back, to the rings that it shares with the driver.
#pragma once

#include "support/queue_pair.h"

#include <rdma/rdma_user_rxe.h>

#include <set>

namespace verbs {

// Every ring that this process has mapped.
std::set<rxe_queue_buf*> mapped_rings();

// Sends a POST_SEND command without requests. False if the driver refuses it.
bool ring_doorbell(const QueuePair& qp);

} // namespace verbs

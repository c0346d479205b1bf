// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
// The responder of UD and GSI QPs, which keeps nothing from one packet to the next.
#pragma once

#include "transport/receiver.hpp"

namespace rxe {

// Returns false if the packet has to be offered again later.
bool accept_datagram(Endpoint& endpoint, Receiver& receiver, Turn& turn, const Packet& packet);

} // namespace rxe

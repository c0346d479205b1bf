// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
// Going behind the provider's back, to the rings that it shares with the driver.
#include "support/rings.h"

#include <unistd.h>

#include <array>
#include <cstring>
#include <fstream>
#include <sstream>

namespace verbs {

std::set<rxe_queue_buf*> mapped_rings()
{
    std::set<rxe_queue_buf*> rings;
    std::ifstream maps("/proc/self/maps");
    for (std::string line; std::getline(maps, line);) {
        void* start = nullptr;
        if (line.find("/dev/infiniband/") != std::string::npos && std::istringstream(line) >> start)
            rings.insert(static_cast<rxe_queue_buf*>(start));
    }
    return rings;
}

bool ring_doorbell(const QueuePair& qp)
{
    ib_uverbs_post_send_resp response{};
    const ib_uverbs_post_send doorbell{.response = reinterpret_cast<uintptr_t>(&response),
                                       .qp_handle = qp.get()->handle,
                                       .wqe_size = sizeof(ib_uverbs_send_wr)};
    std::array<char, sizeof(ib_uverbs_cmd_hdr) + sizeof doorbell> command{};
    const ib_uverbs_cmd_hdr header{IB_USER_VERBS_CMD_POST_SEND, command.size() / 4, sizeof response / 4};
    std::memcpy(command.data(), &header, sizeof header);
    std::memcpy(command.data() + sizeof header, &doorbell, sizeof doorbell);
    return write(qp.get()->context->cmd_fd, command.data(), command.size()) > 0;
}

} // namespace verbs

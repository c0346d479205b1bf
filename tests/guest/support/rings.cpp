// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
// Going behind the provider's back, to the rings that it shares with the driver.
#include "support/rings.h"

#include <unistd.h>

#include <cerrno>
#include <cstring>
#include <fstream>
#include <sstream>
#include <vector>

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

int write_command(ibv_context* context, uint32_t code, const void* body, size_t size, uint16_t answer_words)
{
    std::vector<char> command(sizeof(ib_uverbs_cmd_hdr) + size);
    const ib_uverbs_cmd_hdr header{code, static_cast<uint16_t>(command.size() / 4), answer_words};
    std::memcpy(command.data(), &header, sizeof header);
    std::memcpy(command.data() + sizeof header, body, size);
    return write(context->cmd_fd, command.data(), command.size()) > 0 ? 0 : errno;
}

bool ring_doorbell(const QueuePair& qp)
{
    ib_uverbs_post_send_resp response{};
    const ib_uverbs_post_send doorbell{.response = reinterpret_cast<uintptr_t>(&response),
                                       .qp_handle = qp.get()->handle,
                                       .wqe_size = sizeof(ib_uverbs_send_wr)};
    return write_command(qp.get()->context, IB_USER_VERBS_CMD_POST_SEND, &doorbell, sizeof doorbell,
                         sizeof response / 4) == 0;
}

} // namespace verbs

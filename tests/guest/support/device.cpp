// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
// Finding a device by name and a GID by address.
#include "support/device.h"

#include <arpa/inet.h>

#include <array>
#include <cstring>
#include <fstream>
#include <stdexcept>

namespace verbs {
namespace {

Owned<ibv_context> open_device(const std::string& name)
{
    const std::unique_ptr<ibv_device*, decltype(&ibv_free_device_list)> list(ibv_get_device_list(nullptr),
                                                                             ibv_free_device_list);
    for (ibv_device** device = list.get(); device != nullptr && *device != nullptr; ++device) {
        if (name == ibv_get_device_name(*device))
            return own(ibv_open_device(*device), "ibv_open_device");
    }
    throw std::runtime_error("there is no RDMA device called " + name);
}

bool is_source(const ibv_gid_entry& entry, const std::string& source)
{
    in6_addr address{};
    std::memcpy(&address, entry.gid.raw, sizeof address);
    const bool ipv4 = IN6_IS_ADDR_V4MAPPED(&address);
    if (source == "ipv4")
        return ipv4;
    if (source == "ipv6")
        return !ipv4 && !IN6_IS_ADDR_LINKLOCAL(&address);

    std::array<char, INET6_ADDRSTRLEN> text{};
    inet_ntop(ipv4 ? AF_INET : AF_INET6, &entry.gid.raw[ipv4 ? 12 : 0], text.data(), text.size());
    return source == text.data() || source == std::to_string(entry.gid_index);
}

ibv_gid_entry find_source(ibv_context* context, const std::string& source)
{
    std::array<ibv_gid_entry, 64> table{};
    const ssize_t entries = ibv_query_gid_table(context, table.data(), table.size(), 0);
    check(entries < 0 ? static_cast<int>(-entries) : 0, "ibv_query_gid_table");
    for (ssize_t i = 0; i < entries; ++i) {
        if (is_source(table.at(i), source))
            return table.at(i);
    }
    throw std::runtime_error(std::string(context->device->name) + " has no GID for " + source);
}

} // namespace

Device::Device(const std::string& name, const std::string& source)
    : context_(open_device(name)), pd_(own(ibv_alloc_pd(context()), "ibv_alloc_pd")),
      source_(find_source(context(), source))
{
}

ibv_device_attr Device::limits() const
{
    ibv_device_attr attributes{};
    check(ibv_query_device(context(), &attributes), "ibv_query_device");
    return attributes;
}

ibv_port_attr Device::port_attributes() const
{
    ibv_port_attr attributes{};
    check(ibv_query_port(context(), port, &attributes), "ibv_query_port");
    return attributes;
}

ibv_ah_attr Device::route_to(const ibv_gid& destination) const
{
    return {
        .grh = {.dgid = destination, .sgid_index = static_cast<uint8_t>(source_.gid_index), .hop_limit = 64},
        .is_global = 1,
        .port_num = port,
    };
}

std::optional<ibv_async_event> Device::next_event(Timeout timeout) const
{
    if (!readable(context()->async_fd, timeout))
        return std::nullopt;
    ibv_async_event event{};
    check(ibv_get_async_event(context(), &event), "ibv_get_async_event");
    ibv_ack_async_event(&event);
    return event;
}

uint64_t Device::counter(const std::string& name) const
{
    const std::string folder = std::string(context()->device->ibdev_path) + "/ports/1/hw_counters/";
    // The RDMA core serves stale values for `lifespan` milliseconds.
    std::ofstream(folder + "lifespan") << 0;
    uint64_t value = 0;
    if (!(std::ifstream(folder + name) >> value))
        throw std::runtime_error("there is no counter called " + name);
    return value;
}

} // namespace verbs

# SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
"""Adding links, and how a port follows its interface."""

import os
from pathlib import Path

import pytest

from lab import tools
from lab.host import DEVICES
from lab.network import KERNEL
from lab.process import wait_until

IN_TREE_COUNTERS = {
    *("sent_pkts", "rcvd_pkts", "sent_bytes", "rcvd_bytes", "rdma_sends", "rdma_recvs"),
    *("duplicate_request", "out_of_seq_request", "rcvd_rnr_err", "send_rnr_err", "rcvd_seq_err"),
    *("ack_deferred", "retry_exceeded_err", "retry_rnr_exceeded_err", "completer_retry_err"),
    *("send_err", "link_downed"),
}


def attribute(host, name):
    return (DEVICES / host.device / name).read_text().strip()


@pytest.fixture
def host(lab):
    return lab.single().client


def test_link_add_loads_our_module(lab):
    assert "rdma-link-rxe" in lab.root.run(f"modinfo --field alias {os.environ['RXE_MODULE']}")
    lab.root.run("rmmod rdma_rxe")
    tools.traffic(lab.single())
    assert "O" in Path("/sys/module/rdma_rxe/taint").read_text(), "it is the out-of-tree module"


def test_udp_port_is_open_from_the_first_link_to_the_last(lab):
    host = lab.host()
    host.ip("link add dummy0 type dummy", "link add dummy1 type dummy")
    assert host.roce_sockets() == []
    devices = []
    for interface in ("dummy0", "dummy1"):
        lab.add_link(host, interface)
        devices.append(host.device)
    for device in devices:
        assert host.roce_sockets() == ["0.0.0.0:4791", "[::]:4791"]
        assert lab.root.roce_sockets() == []
        host.run(f"rdma link del {device}")
    assert host.roce_sockets() == []


def test_tools_recognise_the_device_as_they_do_the_in_tree_one(host):
    assert "0xffffff" in host.run(f"ibv_devinfo -d {host.device}").split("vendor_id:")[1].split()[0]
    assert (DEVICES / host.device).resolve().parent == Path("/sys/devices/virtual/infiniband")
    assert attribute(host, "parent") == "eth0"
    assert attribute(host, "node_desc") == "rxe"
    assert float(attribute(host, "ports/1/rate").split()[0]) > 0


def test_each_refusal_has_its_own_errno_and_one_log_line(lab, host, kernel_log):
    def refusal(where, interface):
        kernel_log.take()
        error = where.start(f"rdma link add refused type rxe netdev {interface}").failure()
        (line,) = kernel_log.take("rxe")
        assert interface in line
        assert not (DEVICES / "refused").exists()
        return error.strip(), line

    in_use, _ = refusal(host, "eth0")
    assert "File exists" in in_use

    host.ip("link add upper link eth0 type macvlan")
    stacked, _ = refusal(host, "upper")
    assert "busy" in stacked

    host.ip("link add tiny mtu 200 type dummy")
    unsuitable, _ = refusal(host, "tiny")
    assert "Wrong medium type" in unsuitable

    other = lab.cabled().client
    squatter = other.start("socat -u UDP4-RECV:4791 /dev/null")
    squatter.wait_for(other.roce_sockets, "it took the port")
    taken, line = refusal(other, "eth0")
    assert "Address already in use" in taken
    assert "4791" in line

    squatter.stop()
    lab.add_link(other)


def test_port_follows_the_interface_and_its_carrier(pair):
    host = pair.client
    events = host.start(f"stdbuf -oL ibv_asyncwatch -d {host.device}")
    events.expect("async event FD")
    downs = host.counters()["link_downed"]
    for flaps, whose in enumerate(pair.hosts, 1):
        for change, state, event in (("down", "DOWN", "PORT_ERR"), ("up", "ACTIVE", "PORT_ACTIVE")):
            seen = events.output.count(event)
            whose.ip(f"link set eth0 {change}")
            wait_until(lambda e=event, n=seen: events.output.count(e) > n, event)
            assert state in attribute(host, "ports/1/state")
        assert host.counters()["link_downed"] == downs + flaps


def test_port_follows_the_mtu(host):
    for mtu, active in ((9000, "4096"), (2200, "2048"), (1500, "1024"), (700, "512")):
        host.ip(f"link set eth0 mtu {mtu}")
        assert host.run(f"ibv_devinfo -d {host.device}").split("active_mtu:")[1].split()[0] == active


def test_gids_follow_the_addresses(host):
    host.ip("address add 10.9.9.9/24 dev eth0")
    host.wait_for_gid("10.9.9.9")
    host.ip("address del 10.9.9.9/24 dev eth0")
    wait_until(lambda: "10.9.9.9" not in host.gids(), "the GID to go")


def test_link_follows_a_renamed_interface(pair):
    rename = ["link set eth0 name renamed"]
    if KERNEL < (6, 2):  # which renames only what is down
        rename = ["link set eth0 down", *rename, "link set renamed up"]
    pair.client.ip(*rename)
    pair.client.wait_for_gid(pair.client.ipv4)
    assert "netdev renamed" in pair.client.run(f"rdma link show {pair.client.device}/1")
    assert attribute(pair.client, "parent") == "renamed"
    tools.traffic(pair)


def test_counters_have_the_in_tree_names_and_count(pair):
    tools.traffic(pair, "--op send --size 4096 --count 10")
    sent, received = (host.counters() for host in pair.hosts)
    assert sent.keys() >= IN_TREE_COUNTERS
    assert sent["rdma_sends"] == received["rdma_recvs"] == 10
    assert sent["sent_pkts"] >= received["rcvd_pkts"] >= 40
    assert sent["sent_bytes"] >= received["rcvd_bytes"] > 40960

    # The port counters count data in units of four bytes.
    assert int(attribute(pair.client, "ports/1/counters/port_xmit_packets")) == sent["sent_pkts"]
    assert int(attribute(pair.server, "ports/1/counters/port_rcv_data")) == received["rcvd_bytes"] // 4

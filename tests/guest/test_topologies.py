# SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
"""Every kind of interface and path."""

import json
import shlex
from pathlib import Path

import pytest

from lab import accept_queued, tools
from lab.host import Pair
from lab.network import KERNEL
from lab.process import wait_until

DATA = "--op all --size 20001 --count 14"
needs_any_netdev = pytest.mark.skipif(
    KERNEL < (7, 3), reason="this kernel's RDMA core resolves addresses on Ethernet only"
)


def received_bytes(host, interface):
    (link,) = json.loads(host.run(f"ip -j -s link show {interface}"))
    return link["stats64"]["rx"]["bytes"]


def assert_crosses(pair, interface, family="ipv4", options=""):
    before = received_bytes(pair.server, interface)
    tools.traffic(pair, f"{DATA} {options}", family)
    assert received_bytes(pair.server, interface) - before > 8 * 20001


def test_traffic_stays_in_its_namespaces(lab):
    """Both pairs have the same addresses."""
    busy, idle = lab.pair(), lab.pair()
    assert_crosses(busy, "eth0")
    assert [host.counters()["rcvd_pkts"] for host in idle.hosts] == [0, 0]


def test_dummy_interface(lab):
    host = lab.host()
    host.ip("link add dummy0 type dummy")
    host.configure("dummy0", 1)
    lab.add_link(host)
    for family in ("ipv4", "ipv6"):
        tools.traffic(Pair(host, host), DATA, family)
    tools.rping(Pair(host, host))


@pytest.fixture
def loopback(lab):
    host = lab.host()
    host.ipv4, host.ipv6 = "127.0.0.1", "::1"
    lab.add_link(host, "lo")
    return Pair(host, host)


def test_loopback_interface(loopback):
    tools.traffic(loopback, DATA)


def test_connection_manager_on_the_loopback_interface_fails_promptly(loopback):
    """The RDMA core binds 127.0.0.1 to no interface, and never asks the driver."""
    assert "No such device" in loopback.client.start("rping -c -a 127.0.0.1").failure()


def test_two_devices_in_one_namespace(lab, family):
    pair = lab.side_by_side()
    tools.traffic(pair, "--op send --count 10", family)
    assert [host.counters()["rdma_recvs"] for host in pair.hosts] == [0, 10]


def use_gid_zero(pair):
    for host in pair.hosts:
        host.ipv6 = next(iter(host.gids()))
        assert host.ipv6.startswith("fe80:")


def test_link_local_gid(pair):
    use_gid_zero(pair)
    wait_until(lambda: not any(h.run("ip address show tentative") for h in pair.hosts), "DAD")
    assert_crosses(pair, "eth0", "ipv6")


def test_link_local_gid_without_its_address_never_hangs(pair):
    use_gid_zero(pair)
    for host in pair.hosts:
        host.ip("address flush dev eth0 scope link")
    transfer = tools.start_traffic(pair, f"{DATA} --timeout 12", "ipv6")
    if transfer.wait() != 0:
        refused_by_the_core = "ibv_modify_qp" in transfer.output
        assert refused_by_the_core or pair.client.counters()["drop_no_route"] > 0, transfer.output


def test_link_on_the_parent_with_the_address_on_a_vlan(pair):
    pair.add_vlans()
    for family in ("ipv4", "ipv6"):
        for host in pair.hosts:
            host.wait_for_gid(host.address(family))
        assert_crosses(pair, "vlan7", family)
    tools.rping(pair)


def test_link_on_the_vlan_itself_is_refused(lab, kernel_log):
    host = lab.cabled().client
    host.ip("link add vlan7 link eth0 type vlan id 7")
    assert "Wrong medium type" in host.start("rdma link add refused type rxe netdev vlan7").failure()
    assert kernel_log.take("use its parent")


@pytest.mark.parametrize(
    "commands",
    [
        pytest.param(["link add upper type bridge", "link set eth0 master upper"], id="bridge"),
        pytest.param(["link add upper link eth0 type macvlan mode bridge"], id="macvlan"),
    ],
)
def test_link_on_an_upper_interface(lab, commands):
    pair = lab.cabled()
    for number, host in enumerate(pair.hosts, 1):
        # Otherwise eth0 answers for the macvlan's address too, and the first answer wins.
        host.run("sysctl net.ipv4.conf.all.arp_ignore=1")
        host.ip(*commands)
        host.configure("upper", number, subnet=1)
        lab.add_link(host)
    assert_crosses(pair, "upper")
    tools.rping(pair)


def test_transfer_survives_a_bond_failover(lab):
    switch, (server,) = lab.switched(1)
    client = lab.host()
    client.ip("link add bond0 type bond mode active-backup miimon 100")
    for leg in ("leg0", "leg1"):
        lab.cable(switch, client, (leg, leg))
        switch.ip(f"link set {leg} master bridge0 up")
        client.ip(f"link set {leg} master bond0")
    client.configure("bond0", 2)
    lab.add_link(client)

    pair = Pair(client, server)
    traffic = tools.ongoing_traffic(pair)
    for failing, spare in (("leg0", "leg1"), ("leg1", "leg0")):
        switch.ip(f"link set {spare} up", f"link set {failing} down")
        tools.wait_for_progress(pair, traffic)


def test_routed_path(lab):
    """The router has a link of its own, which must leave others' packets alone."""
    router, pair = lab.host(), Pair(lab.host(), lab.host())
    router.run("sysctl net.ipv4.ip_forward=1 net.ipv6.conf.all.forwarding=1")
    for subnet, host in enumerate(pair.hosts):
        lab.cable(router, host, (f"port{subnet}", "eth0"))
        router.configure(f"port{subnet}", 254, subnet)
        host.configure("eth0", 1, subnet)
        host.ip(f"route add default via {router.ipv4}", f"route add ::/0 via {router.ipv6}")
        lab.add_link(host)
    lab.add_link(router, "port0")
    # A router asks for its neighbours from its link-local address, once that is usable.
    wait_until(lambda: not router.run("ip address show tentative"), "DAD")
    for family in ("ipv4", "ipv6"):
        assert_crosses(pair, "eth0", family)
    tools.rping(pair)


def test_a_routing_rule_applies_to_a_running_transfer(pair):
    pair.server.ip("rule add pref 20 lookup local", "rule del pref 0")
    traffic = tools.ongoing_traffic(pair, "--timeout 0")
    pair.server.ip("rule add pref 10 iif eth0 ipproto udp dport 4791 blackhole")

    def wait_for_retries():
        goal = pair.client.counters()["ack_timeouts"] + 2
        traffic.wait_for(lambda: pair.client.counters()["ack_timeouts"] >= goal, "it retransmitted")

    wait_for_retries()
    received = pair.server.counters()["rcvd_pkts"]
    wait_for_retries()
    assert pair.server.counters()["rcvd_pkts"] == received
    pair.server.ip("rule del pref 10")
    tools.wait_for_progress(pair, traffic)


def test_link_on_tun_is_accepted_without_a_carrier(lab):
    host = lab.host()
    host.run("modprobe tun")
    host.ip("tuntap add tun0 mode tun")
    host.configure("tun0", 1)
    lab.add_link(host)
    assert "state DOWN" in host.run(f"rdma link show {host.device}/1")


@needs_any_netdev
def test_wireguard(lab, tmp_path):
    pair = lab.cabled()
    ends = []
    for number, host in enumerate(pair.hosts):
        secret = host.run("wg genkey")
        Path(tmp_path, str(number)).write_text(secret)
        ends.append((host.start("wg pubkey", secret).finish().strip(), host.ipv4))
    for number, host in enumerate(pair.hosts):
        key, address = ends[1 - number]
        host.ip("link add wg0 type wireguard")
        host.run(
            f"wg set wg0 listen-port 51820 private-key {tmp_path}/{number}"
            f" peer {key} endpoint {address}:51820 allowed-ips 10.0.1.0/24"
        )
        host.configure("wg0", number + 1, subnet=1)
        lab.add_link(host)
    # The QP gives up within the five seconds that WireGuard would lose if both ends began a handshake.
    assert_crosses(pair, "wg0", options="--timeout 16")
    tools.rping(pair)


def test_firewall_in_user_space(pair):
    """It hands packets back from a system call, while the other direction arrives in softirqs."""
    rules = "table inet wall { chain in { type filter hook input priority 0; udp dport 4791 queue; }; }"
    pair.server.start(f"python3 {shlex.quote(accept_queued.__file__)}").expect("ready")
    pair.server.start("nft -f -", rules).finish()
    tools.traffic(pair, "--op all --size 300 --count 100")

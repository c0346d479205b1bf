# SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
"""What real NICs and hosts do to packets: offloads, queues, NAT, VRFs, and peers that drop checksums."""

import dataclasses
import re
import time

import pytest

from lab import tools
from lab.host import Pair
from lab.network import NAT
from lab.process import wait_until

# Without retries, a stall of the emulated CPU causes no repeat, and any real loss fails the traffic.
STRICT = "--retries 0 --timeout 22"
MIXED = f"--op all --qps 2 --count 56 {STRICT}"
# Our HELLOs never arrive, so each end takes the other for a standard peer.
STANDARD_PEER = "udp dport 4791 @th,64,8 0xc0 drop"
NO_CHECKSUMS = "udp dport 4791 udp checksum != 0 drop"
DISORDER = ("out_of_seq_request", "rcvd_seq_err", "drop_icrc", "retransmitted_pkts", "duplicate_request")


def filter_input(pair, rule):
    for host in pair.hosts:
        host.nft(f"table inet peer {{ chain in {{ type filter hook prerouting priority -400; {rule}; }}; }}")


def assert_clean(pair):
    counters = [host.counters() for host in pair.hosts]
    assert [{name: count[name] for name in DISORDER if count[name]} for count in counters] == [{}, {}]


def forms(pair):
    """The form of packets that each end's connected QPs send."""
    shown = (host.run(f"rdma -dd resource show qp link {host.device}/1 type RC") for host in pair.hosts)
    return [set(re.findall(r"packets (\w+)", text)) for text in shown]


def wait_for_form(pair, form):
    wait_until(lambda: forms(pair) == [{form}, {form}], f"{form} packets")


def receive_on(host, cpu):
    steer = f"for queue in /sys/class/net/eth0/queues/rx-*; do echo {1 << cpu} >$queue/rps_cpus; done"
    host.run(f"{host.own_mounts} sh -ec '{steer}'")


def start_uc(pair, count):
    """WRITEs of 64 KiB, which are 64 packets each."""
    server, client = (
        f"ib_write_bw -c UC -F -s 65536 -n {count} -t {count} -d {host.device} -x {host.gid_index()}"
        for host in (pair.server, pair.client)
    )
    pair.server.serve(server, tools.PERFTEST_PORT)
    return pair.client.start(f"{client} {pair.server.ipv4}")


def assert_uc_arrives(pair, count, share=1.0):
    before = pair.server.counters()["rcvd_pkts"]
    start_uc(pair, count).finish()
    goal = before + share * 64 * count
    wait_until(lambda: pair.server.counters()["rcvd_pkts"] >= goal, "the packets", 10)


@pytest.mark.parametrize("peer", ["ours", "standard"])
def test_nothing_is_repeated_or_out_of_order_on_a_clean_link(pair, family, peer):
    if peer == "standard":
        filter_input(pair, STANDARD_PEER)
    for size in (1, 3000, 8192, 70001):
        tools.traffic(pair, f"{MIXED} --size {size}", family)
    assert_clean(pair)


@pytest.mark.peer
@pytest.mark.nic
@pytest.mark.parametrize("peer", ["ours", "standard"])
def test_nothing_is_repeated_or_out_of_order_through_a_nic(guests, family, peer):
    guests.set_qdisc("fq_codel")
    for host in guests.hosts:
        host.nft("flush ruleset" + NAT)
    if peer == "standard":
        filter_input(guests, STANDARD_PEER)
    for ends in (guests, guests.reversed()):
        for size in (1, 8192, 70001):
            tools.traffic(ends, f"{MIXED} --size {size}", family)
    assert_clean(guests)
    tools.ongoing_traffic(guests, STRICT)
    wait_for_form(guests, "offloaded" if peer == "ours" else "standard")


def test_a_flow_keeps_its_transmit_queue(pair):
    """The doorbell sends from CPU 0, and ACKs, which RPS steers to CPU 1, from there."""
    pair.client.set_qdisc("mq")
    receive_on(pair.client, cpu=1)
    pair.client.prefix = ["taskset", "1"]
    tools.traffic(pair, f"--op write --size 1M --count 8 {STRICT}")
    queues = pair.client.qdiscs("eth0")
    sent = sorted(queue["bytes"] for queue in queues if queue["kind"] != "mq")
    assert sent[0] < 10_000 < 8 << 20 < sent[1]
    assert_clean(pair)


def test_standard_bursts_cross_the_stack_once(pair):
    filter_input(pair, STANDARD_PEER)
    count = "table inet trips { chain out { type filter hook output priority 0; udp dport 4791 counter; }; }"
    pair.client.nft(count)
    tools.traffic(pair, "--op send --size 1M --count 4")
    trips = int(re.search(r"packets (\d+)", pair.client.run("nft list table inet trips"))[1])
    assert trips < pair.client.counters()["sent_pkts"] / 4


def test_two_of_our_ends_offload_and_fall_back_when_the_path_drops_checksums(pair):
    traffic = tools.ongoing_traffic(pair)
    wait_for_form(pair, "offloaded")
    filter_input(pair, NO_CHECKSUMS)
    wait_for_form(pair, "standard")
    tools.wait_for_progress(pair, traffic)
    for host in pair.hosts:
        host.run("nft delete table inet peer")
    wait_for_form(pair, "offloaded")


def test_a_peer_that_drops_udp_checksums_gets_everything(pair):
    filter_input(pair, NO_CHECKSUMS)
    tools.traffic(pair, f"{MIXED} --size 70001")
    assert_clean(pair)
    assert_uc_arrives(pair, 12)


def test_a_nic_that_gives_all_segments_one_id_spoils_nothing(pair):
    """Only packets with a checksum are left to a NIC's segmentation."""
    for host in pair.hosts:
        host.run("ethtool -K eth0 gro off")
        receive_on(host, cpu=0)  # without GRO, a veth receives on whichever CPU sends, and so reorders
    filter_input(pair, "udp dport 4791 udp checksum != 0 ip id set 7 counter")
    tools.traffic(pair, f"{MIXED} --size 70001")
    assert "packets 0 " not in pair.server.run("nft list table inet peer")
    assert_clean(pair)
    assert_uc_arrives(pair, 12)


def test_standard_packets_survive_a_tunnel_whose_checksum_the_kernel_computes(lab):
    pair = lab.cabled(1600)
    for number, host in enumerate(pair.hosts, 1):
        host.run("ethtool -K eth0 tx off")
        receive_on(host, cpu=0)  # a veth's interrupts follow the sender, and VXLAN queues on each CPU
        host.ip(f"link add tunnel type vxlan id 1 remote 10.0.0.{3 - number} dstport 4789 udpcsum dev eth0")
        host.configure("tunnel", number, subnet=1)
        lab.add_link(host)
    filter_input(pair, STANDARD_PEER)
    tools.traffic(pair, f"{MIXED} --size 70001")
    assert_clean(pair)


def shape(host, rate, queue):
    host.run(f"tc qdisc replace dev eth0 root handle 1: tbf rate {rate} burst 16k limit 16m")
    host.run(f"tc qdisc add dev eth0 parent 1:1 {queue}")


def test_uc_waits_for_a_slow_link_behind_fq_codel(pair):
    shape(pair.client, "20mbit", "fq_codel")
    assert_uc_arrives(pair, 60, share=0.99)


def test_a_burst_that_is_dropped_in_part_fails_no_read_and_repeats_no_datagram(pair):
    """The VLAN segments a burst, and reports only what the queue below it did with the last packet."""
    pair.add_vlans()
    pair.client.run("ethtool -K vlan7 tx-udp-segmentation off tx-gso-list off")
    for host in pair.hosts:
        host.wait_for_gid(host.ipv4)
    shape(pair.client, "50kbit", "pfifo limit 2")
    tools.traffic(pair, "--op read --size 64 --depth 64 --count 384")
    assert pair.client.qdiscs("eth0")[0]["drops"] > 0

    pair.client.run("tc qdisc del dev eth0 root")
    shape(pair.client, "2mbit", "pfifo limit 4")
    before = pair.server.counters()["rcvd_pkts"]
    assert_uc_arrives(pair, 5, share=0.99)
    assert pair.server.counters()["rcvd_pkts"] - before <= 5 * 64


def test_uc_leaves_room_on_a_slow_link(pair):
    quiet = tools.start_traffic(pair, "--size 64 --depth 1 --seconds 100000 --timeout 14")
    quiet.expect("connected")
    shape(pair.client, "10mbit", "pfifo limit 1000")
    bulk = start_uc(pair, 80)
    queued = []
    while bulk.running:
        queued.append(pair.client.qdiscs("eth0")[0]["backlog"])
        time.sleep(0.1)
    bulk.finish()
    assert 0 < max(queued) < 10e6 / 8 * 0.1, "a ping waits for under 100 ms"
    tools.wait_for_progress(pair, quiet)


def test_the_nat_chain_sees_a_flow_once(pair, family):
    def seen():
        chains = (host.run("nft list chain inet docker published") for host in pair.hosts)
        return [int(re.search(r"packets (\d+)", chain)[1]) for chain in chains]

    traffic = tools.ongoing_traffic(pair, "--op send --size 64 --depth 1", family)
    # A flow's first packets may arrive in one batch, which passes the chain before any of them is confirmed.
    at_first = seen()
    assert min(at_first) >= 1
    tools.wait_for_progress(pair, traffic)
    assert seen() == at_first


def test_equal_addresses_in_two_vrfs_stay_apart(lab):
    one, other = lab.host(), lab.host()
    pairs = []
    for table in (10, 20):
        pair = Pair(dataclasses.replace(one), dataclasses.replace(other))
        lab.cable(*pair.hosts, (f"eth{table}", f"eth{table}"))
        for number, host in enumerate(pair.hosts, 1):
            vrf = f"vrf{table}"
            host.ip(f"link add {vrf} up type vrf table {table}", f"link set eth{table} master {vrf}")
            host.configure(f"eth{table}", number)
            lab.add_link(host)
        pairs.append(pair)
    busy, idle = pairs
    for _ in range(2):
        before = [host.counters()["rcvd_pkts"] for host in idle.hosts]
        for family in ("ipv4", "ipv6"):
            tools.traffic(busy, "--op all --size 9001 --count 14", family)
        assert [host.counters()["rcvd_pkts"] for host in idle.hosts] == before
        busy, idle = idle, busy

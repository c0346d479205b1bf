# SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
"""Removing things under traffic never hangs, and leaves nothing behind."""

from pathlib import Path

import pytest

from lab import memory, tools
from lab.host import DEVICES
from lab.process import wait_until

REMOVALS = {
    "link": lambda lab, host: host.run(f"rdma link del {host.device}"),
    "interface": lambda lab, host: host.ip("link del eth0"),
    "module": lambda lab, host: lab.root.run("rmmod rdma_rxe"),
}


@pytest.fixture(autouse=True)
def nothing_stays_pinned():
    before = memory.pinned_pages()
    yield
    wait_until(lambda: memory.pinned_pages() == before, "pages to be unpinned")


@pytest.fixture(params=REMOVALS)
def remove(request, lab):
    yield lambda host: REMOVALS[request.param](lab, host)
    if request.param == "module":
        lab.root.run("modprobe rdma_rxe")


def assert_gone(host):
    wait_until(lambda: not (DEVICES / host.device).exists(), "the device to go")
    wait_until(lambda: not host.roce_sockets(), "the sockets to close")


@pytest.mark.parametrize("whose", ["client", "server"])
def test_removal_under_traffic(pair, remove, whose):
    tools.ongoing_traffic(pair, "--qps 4")
    remove(getattr(pair, whose))
    assert_gone(getattr(pair, whose))


def test_holder_of_a_listener_a_qp_and_a_region_gets_a_fatal_event(lab, remove):
    host = lab.single().client
    holder = host.start(f"{tools.program('lifetime')} hold {host.ipv4} {host.device}")
    holder.expect("holding")
    remove(host)
    output = holder.finish()
    assert "fatal event, then errors" in output
    assert "1000 receives flushed" in output
    assert "DEVICE_REMOVAL" in output
    assert_gone(host)


def test_deleting_the_namespace_under_traffic(pair, lab):
    """The traffic runs in the client's namespace, so nothing but the link holds the server's."""
    tools.ongoing_traffic(pair)
    lab.root.ip(f"netns del {pair.server.namespace}")
    wait_until(lambda: not (DEVICES / pair.server.device).exists(), "the device to go")
    assert_gone(pair.client)


def test_killing_a_process_in_mid_transfer(pair):
    before = [host.resources() for host in pair.hosts]
    for options in ("--qps 4", "--size 4M --depth 4", "--on-demand"):
        transfer = tools.start_traffic(pair, f"--op all --seconds 1000 {options}")
        packets = pair.server.counters()["rcvd_pkts"] + 100
        transfer.wait_for(lambda n=packets: pair.server.counters()["rcvd_pkts"] > n, "data flowed")
        transfer.stop()
        wait_until(lambda: [host.resources() for host in pair.hosts] == before, "objects to go")
    tools.traffic(pair)


def test_module_is_unused_after_its_last_link(lab):
    pair = lab.pair()
    tools.rping(pair)
    for host in pair.hosts:
        host.run(f"rdma link del {host.device}")
    assert list(DEVICES.iterdir()) == []
    assert Path("/sys/module/rdma_rxe/refcnt").read_text() == "0\n"


def churn(pair, rounds):
    server, client = (
        f"{tools.program('lifetime')} {role} {pair.server.ipv4} {rounds}" for role in ("serve", "connect")
    )
    pair.converse(server, client, None, seconds=120 + rounds)


@pytest.mark.parametrize("rounds", [20, pytest.param(5000, marks=pytest.mark.slow)])
def test_rounds_of_connect_register_write_disconnect(pair, rounds):
    objects = [host.resources() for host in pair.hosts]
    churn(pair, rounds // 20)
    kibibytes = memory.kernel_kibibytes()
    churn(pair, rounds)
    wait_until(lambda: [host.resources() for host in pair.hosts] == objects, "objects to go")
    # The allowance is for the slabs' own slack: 5,000 rounds that each leak 1 KiB exceed it.
    wait_until(lambda: memory.kernel_kibibytes() < kibibytes + 4096, "memory to return")


def test_queue_pairs_come_and_go_while_they_are_listed(lab):
    """Older RDMA cores list a QP until after it is destroyed."""
    pair = lab.single()
    lister = pair.client.start("sh -ec 'while :; do rdma -dd resource show qp >/dev/null || :; echo; done'")
    while lister.output.count("\n") < 20:
        tools.traffic(pair, "--qps 100 --size 1 --count 100")

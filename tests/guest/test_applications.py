# SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
"""Programs that people run on RDMA, with nothing set but which device and transport to use."""

import pytest

from lab import tools

UCX_PORT, LIBFABRIC_PORT = 13337, 47592


@pytest.fixture
def pair(two_namespaces):
    """Fails the test unless its data went through the devices, not some fallback."""
    before = two_namespaces.server.counters()["rcvd_pkts"]
    yield two_namespaces
    assert two_namespaces.server.counters()["rcvd_pkts"] >= before + 10


@pytest.mark.parametrize("program", ["ucmatose", "udaddy"])
def test_connection_manager_example(pair, program):
    address = pair.server.ipv4
    pair.converse(f"{program} -b {address}", f"{program} -s {address}", None)


@pytest.mark.slow
def test_mckey(pair):
    """rdma_cm joins no IPv6 group on RoCEv2. verbs/datagram_test.cpp attaches to one directly."""
    tools.mckey(pair, "239.1.2.3")


def test_rstream(pair):
    command = "rstream -T verify -S 70001 -C 4 -I 2"
    address = pair.server.ipv4
    output = pair.converse(f"{command} -b {address}", f"{command} -s {address}", None)
    assert "custom" in output


@pytest.mark.slow
@pytest.mark.parametrize("operation", ["write", "read", "send", "atomic"])
def test_perftest_with_the_connection_manager(pair, operation):
    server, client = (f"ib_{operation}_bw -R -F -n 50 -d {h.device}" for h in pair.hosts[::-1])
    assert "BW average" in pair.converse(server, f"{client} {pair.server.ipv4}", None)


@pytest.mark.slow
def test_qperf(pair):
    """Its server names a port before it listens on it, so the client must not get the CPU in between."""
    tests = ["rc_bw", "rc_lat", "rc_rdma_read_bw", "rc_rdma_write_bw", "ver_rc_fetch_add"]
    server = pair.server.serve("taskset -c 0 chrt --fifo 1 qperf", tools.QPERF_PORT)
    client = f"taskset -c 0 qperf {pair.server.ipv4} --use_cm 1 -t 1 -to 60"
    output = pair.client.run(f"{client} {' '.join(tests)}")
    server.stop()
    assert output.count(" = ") == len(tests), output


@pytest.mark.slow
@pytest.mark.parametrize("transport", ["rc", "ud"])
def test_ucx_perftest(pair, transport):
    """Without a terminal, Debian's build expects to have been started by MPI, unless it gets -P 0."""
    server, client = (
        f"{host.own_mounts} env UCX_TLS={transport} UCX_NET_DEVICES={host.device}:1 ucx_perftest -P 0"
        for host in pair.hosts[::-1]
    )
    client += f" {pair.server.ipv4} -t tag_bw -s 70001 -n 50 -w 5"
    assert "Final:" in pair.converse(server, client, UCX_PORT)


@pytest.mark.slow
@pytest.mark.parametrize("provider", ["verbs -e msg", "verbs;ofi_rxm -e rdm"], ids=["verbs", "rxm"])
def test_fi_pingpong(pair, provider):
    server, client = (
        f"{host.own_mounts} fi_pingpong -p {provider} -d {host.device} -c -I 10 -S 70001"
        for host in pair.hosts[::-1]
    )
    assert "=10" in pair.converse(server, f"{client} {pair.server.ipv4}", LIBFABRIC_PORT)


@pytest.mark.slow
def test_open_mpi_allreduce_over_ucx(one_device):
    host = one_device.client
    allreduce = tools.program("allreduce")
    # Open MPI only considers UCX for devices named mlx*, and UCX would prefer shared memory.
    choice = "--mca pml ucx --mca pml_ucx_tls any --mca pml_ucx_devices any"
    choice += f" -x UCX_TLS=rc,self -x UCX_NET_DEVICES={host.device}:1"
    output = host.run(
        f"{host.own_mounts} mpirun --allow-run-as-root --oversubscribe -n 2 {choice} {allreduce}",
        300,
    )
    assert output.count("has the right sums") == 2
    assert host.counters()["rcvd_bytes"] > 2_400_000

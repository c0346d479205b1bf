# SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
"""The kernel's storage protocols: NVMe over RDMA and NFS over RDMA."""

import shlex
import signal
import time
from pathlib import Path

import pytest

from lab import storage


@pytest.fixture
def wired(lab):
    with lab.first_namespace() as pair:
        yield pair


def test_nvme_stores_what_fio_writes(wired):
    with storage.remote_disk(wired) as disk:
        wired.client.run(f"{storage.FIO} --filename={disk}")
    assert int(Path("/sys/class/net/far/statistics/rx_bytes").read_text()) > 8 << 20


@pytest.mark.slow
def test_nvme_through_a_controller_reset_and_a_link_flap(wired):
    with storage.remote_disk(wired) as disk:
        endless = "--time_based --runtime=1h --verify_backlog=16"
        fio = wired.client.start(f"{storage.FIO} {endless} --filename={disk}")

        def wait_for_verified_data():
            goal = wired.client.counters()["rcvd_bytes"] + (4 << 20)
            fio.wait_for(lambda: wired.client.counters()["rcvd_bytes"] > goal, "it read data back")

        wait_for_verified_data()
        (controller,) = Path("/sys/class/nvme").iterdir()
        wired.client.run(f"nvme reset /dev/{controller.name}")
        wait_for_verified_data()
        wired.server.ip("link set far down")
        time.sleep(2)
        wired.server.ip("link set far up", "route add default dev far table 2")
        wait_for_verified_data()
        fio.stop(signal.SIGINT)
        assert "err= 0" in fio.output


@pytest.mark.boot("mem=512M")
def test_rounds_of_nvme_connect_in_a_small_guest(wired, kernel_log):
    with storage.remote_disk(wired):
        for _ in range(500):
            storage.disconnect(wired.client)
            storage.connect(wired)
            assert kernel_log.take("allocation failure") == []


@pytest.mark.slow
def test_rounds_of_link_add_io_target_death_link_delete_and_unload(lab):
    for _ in range(100):
        with lab.first_namespace() as pair, storage.remote_disk(pair) as disk:
            read_all = f"dd if={disk} of=/dev/null bs=256k iflag=direct"
            reader = lab.root.start(f"sh -c 'while {read_all}; do :; done'")
            reader.wait_for(lambda p=pair: p.client.counters()["rcvd_bytes"] > 1 << 20, "it read")
            storage.withdraw_disk(pair.server)
            for host in pair.hosts:
                host.run(f"rdma link del {host.device}")
        reader.stop()
        lab.root.run("rmmod rdma_rxe")
        lab.root.run("modprobe rdma_rxe")


@pytest.mark.slow
def test_nfs_stores_what_fio_writes(pair, tmp_path):
    for folder in ("export", "mount"):
        (tmp_path / folder).mkdir()
    pair.server.run("modprobe -a nfsd nfsv4 rpcrdma")
    serve = f"""
        mount -t tmpfs export {tmp_path}/export
        mount -t nfsd nfsd /proc/fs/nfsd
        trap 'rpc.nfsd 0; exportfs -ua' EXIT TERM
        exportfs -o rw,fsid=0,insecure,no_root_squash {pair.client.ipv4}:{tmp_path}/export
        rpc.nfsd --no-nfs-version 3 --grace-time 10 --lease-time 10 --rdma=20049 2
        rpc.mountd --foreground --no-nfs-version 3
        """
    use = f"""
        mount -t nfs -o vers=4.2,proto=rdma,port=20049 {pair.server.ipv4}:/ {tmp_path}/mount
        trap 'umount {tmp_path}/mount' EXIT
        {storage.FIO} --filename={tmp_path}/mount/file
        """
    server = pair.server.serve(f"{pair.server.own_mounts} sh -ec {shlex.quote(serve)}", None)
    try:
        pair.client.run(f"{pair.client.own_mounts} sh -ec {shlex.quote(use)}")
    finally:
        server.stop(signal.SIGTERM)
    assert pair.server.counters()["rcvd_bytes"] > 8 << 20

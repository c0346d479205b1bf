# SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
"""NFS 4.2 over RDMA, between two network namespaces."""

import contextlib

import pytest
from scenarios import Scenarios, Storage

from lab.process import wait_until

PORT = 20049
SWITCHES = "/sys/kernel/sunrpc/xprt-switches"


class Nfs(Storage):
    modules = "nfsd nfsv4 rpcrdma"

    @contextlib.contextmanager
    def served(self):
        host, export = self.pair.server, self.folder / "export"
        export.mkdir(exist_ok=True)
        with contextlib.ExitStack() as undo:
            for kind, folder in (("tmpfs", export), ("nfsd", "/proc/fs/nfsd")):
                host.run(f"mount -t {kind} {kind} {folder}")
                undo.callback(host.run, f"umount --lazy {folder}")
            host.run(f"exportfs -o rw,fsid=0,insecure,no_root_squash {self.pair.client.ipv4}:{export}")
            undo.callback(host.run, "exportfs -ua")
            undo.callback(host.start("rpc.mountd --foreground --no-nfs-version 3").stop)
            host.run(f"rpc.nfsd --no-nfs-version 3 --grace-time 10 --lease-time 10 --rdma={PORT} 2")
            undo.callback(host.run, "rpc.nfsd 0")
            yield
            # A lazy unmount goes on reconnecting, and nfsd never answers a request that comes as it stops.
            wait_until(lambda: not self.has_transport(), "the client to finish unmounting")

    def has_transport(self):
        host = self.pair.client
        return "-rdma" in host.run(f"{host.own_mounts} find {SWITCHES} -ignore_readdir_race -maxdepth 2")

    def connected(self):
        options = f"vers=4.2,proto=rdma,port={PORT}"
        return self.mounted(f"-t nfs -o {options} {self.pair.server.ipv4}:/")

    def reset(self):
        """A transport that is given an address disconnects, even if it had that one before."""
        host = self.pair.client
        address = f"{SWITCHES}/*/xprt-*-rdma/dstaddr"
        # A request that lets go of the transport's lock does not wake a writer who waits for it.
        write = f"printf {self.pair.server.ipv4} | timeout 5 tee {address}"
        command = f"{host.own_mounts} sh -c '{write}'"
        wait_until(lambda: host.start(command).wait() == 0, "the transport's lock")


class TestNfs(Scenarios):
    protocol = Nfs

    @pytest.fixture
    def network(self, pair):
        return pair

# SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
"""SMB Direct: the kernel's SMB client against ksmbd."""

import contextlib
import signal

from scenarios import Scenarios, Storage

from lab.process import wait_until

USER, PASSWORD = "root", "example"
CONFIGURATION = """
[share]
path = {folder}
read only = no
force user = root
store dos attributes = no
"""


class Smb(Storage):
    modules = "cifs ksmbd"
    hides_resets = False  # requests that were in flight fail

    def start_server(self):
        self.server = self.pair.server.serve(f"ksmbd.mountd --nodetach {self.files}", None)

    def stop_server(self):
        # ksmbd ends its listener before it takes a reference to that task, so it must not be preempted.
        self.pair.server.run("chrt --fifo 1 ksmbd.control --shutdown")
        self.server.stop(signal.SIGTERM)
        wait_until(lambda: not self.pair.server.cm_listens(), "the server to stop")

    @contextlib.contextmanager
    def served(self):
        share, configuration, users = (self.folder / name for name in ("share", "ksmbd.conf", "users"))
        share.mkdir(exist_ok=True)
        configuration.write_text(CONFIGURATION.format(folder=share))
        self.files = f"--config={configuration} --pwddb={users}"
        if not users.exists():
            self.pair.server.run(f"ksmbd.adduser {self.files} --add --password={PASSWORD} {USER}")
        self.start_server()
        try:
            yield
        finally:
            self.stop_server()

    def connected(self):
        options = f"rdma,vers=3.1.1,nosharesock,username={USER},password={PASSWORD}"
        return self.mounted(f"-t cifs -o {options} //{self.pair.server.ipv4}/share")

    def reset(self):
        self.stop_server()
        self.start_server()


class TestSmb(Scenarios):
    protocol = Smb

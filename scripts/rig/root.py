# SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
"""Debian roots in the user's cache: made once, grown on demand, entered without touching the host."""

import contextlib
import os
import subprocess
import sys
import tempfile
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

from .common import CACHE, CHECKOUT, RIG, Command, RigError, locked, read_list, step, tool

MIRROR = os.environ.get("RXE_DEBIAN_MIRROR", "http://deb.debian.org/debian")
PATH = "/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin"
INHERITED = ("TERM", "http_proxy", "https_proxy", "no_proxy")

# Large parts of packages that no guest uses.
UNUSED = (
    "/usr/share/locale/*",
    "/usr/share/man/*",
    "*/kernel/sound/*",
    "*/kernel/drivers/media/*",
    "*/kernel/drivers/net/wireless/*",
    *(f"*/kernel/drivers/gpu/drm/{gpu}/*" for gpu in ("amd", "i915", "nouveau", "radeon", "xe")),
)

# The rig makes its own initramfs, and no daemon may start while packages are installed.
QUIET_INSTALLS = """
chroot "$1" dpkg-divert --quiet --local --rename --add /usr/sbin/update-initramfs
ln -s /bin/true "$1/usr/sbin/update-initramfs"
printf '#!/bin/sh\\nexit 101\\n' >"$1/usr/sbin/policy-rc.d"
chmod +x "$1/usr/sbin/policy-rc.d"
"""

INSTALL = """
export INITRD=No
dpkg --configure -a
apt-get install --yes --no-install-recommends "$@"
apt-get clean
"""

# Installing another architecture's kernel would bring its compiler, in place of the cross compiler.
UNPACK_KERNEL = """
cd /tmp
apt-get download "$@"
for package in *.deb; do dpkg-deb --fsys-tarfile "$package" | tar -x --keep-directory-symlink -C /; done
for folder in /usr/lib/modules/*; do depmod "${folder##*/}"; done
"""


def as_root(command: Command) -> Command:
    """Wrap command to run as root of private namespaces, which an ordinary user may be."""
    user = [] if os.geteuid() == 0 else ["--map-auto", "--map-root-user"]
    private = ["--mount", "--pid", "--kill-child", "--mount-proc"]
    return [tool("unshare"), *user, *private, "env", f"PATH={PATH}", *command]


def check_namespaces() -> None:
    probe = subprocess.run(as_root(["true"]), capture_output=True, text=True, check=False)
    if probe.returncode != 0:
        raise RigError(
            f"cannot make private namespaces: {probe.stderr.strip()}\n"
            "Install uidmap, list your user in /etc/subuid and /etc/subgid, or run as root."
        )


def host_expiry_policy() -> list[str]:
    """The host's own choice, if it made one, on package lists that have expired, as a snapshot's have."""
    query = [tool("apt-config"), "dump", "Acquire::Check-Valid-Until"]
    return subprocess.run(query, stdout=subprocess.PIPE, text=True, check=True).stdout.splitlines()


@dataclass(frozen=True)
class Root:
    """One Debian release, unpacked. Packages are only ever added, so checkouts can share it."""

    name: str
    suite: str
    backports: bool = False
    architectures: str = "amd64"

    @property
    def home(self) -> Path:
        return CACHE / self.name

    @property
    def tree(self) -> Path:
        return self.home / "tree"

    @property
    def manifest(self) -> Path:
        """The packages asked for so far. It is written last, so a broken install is done again."""
        return self.home / "packages"

    def command(self, command: Command, folder: Path = CHECKOUT, shared: Sequence[Path] = ()) -> Command:
        """Wrap command to run in this root, with the checkout and shared at their own paths."""
        environment = [f"{name}={os.environ[name]}" for name in INHERITED if name in os.environ]
        environment += [f"PATH={PATH}", "HOME=/tmp", "LANG=C.UTF-8"]
        environment += ["DEBIAN_FRONTEND=noninteractive"]
        folders = sorted({CHECKOUT, *shared})
        inside = ["/usr/bin/env", "-i", *environment, *command]
        return self._with_tree([RIG / "enter", self.tree, folder, *folders, "--", *inside])

    def _with_tree(self, command: Command) -> Command:
        return as_root(command)

    def output(self, command: Command, shared: Sequence[Path] = ()) -> str:
        wrapped = self.command(command, shared=shared)
        result = subprocess.run(wrapped, capture_output=True, text=True, check=False)
        if result.returncode != 0:
            raise RigError(f"{command[0]} failed in {self.tree}: {result.stderr.strip()}")
        return result.stdout

    def packages(self) -> set[str]:
        return set(read_list(self.manifest)) if self.manifest.exists() else set()

    def require(self, packages: Iterable[str], backports: bool = False) -> None:
        """Make the root if need be, and install whichever of packages it lacks."""
        wanted = {"apt", *packages}
        if wanted <= self.packages():
            return
        with locked(self.home):
            if not self.manifest.exists():
                self._bootstrap()
            if missing := sorted(wanted - self.packages()):
                self._install(missing, backports)

    def update_lists(self) -> None:
        if self in updated:
            return
        updated.add(self)
        update = self.command(["apt-get", "-o", "Acquire::Retries=5", "update"])
        step(f"reading Debian {self.suite}'s package lists", update, self.home / "update.log")

    def _unpack(self, *options: str) -> None:
        check_namespaces()
        subprocess.run(as_root(["rm", "-rf", self.tree]), check=True)
        suites = [self.suite, f"{self.suite}-backports"] if self.backports else [self.suite]
        command: Command = [
            tool("mmdebstrap"),
            "--mode=unshare",
            "--format=directory",
            f"--architectures={self.architectures}",
            '--aptopt=Acquire::Retries "5"',
            '--aptopt=APT::Sandbox::User "root"',
            *(f"--aptopt={setting}" for setting in host_expiry_policy()),
            *options,
            self.suite,
            self.tree,
            *(f"deb {MIRROR} {suite} main" for suite in suites),
        ]
        step(f"making a Debian root in {self.home} (once)", as_root(command), self.home / "bootstrap.log")

    def _bootstrap(self) -> None:
        excluded = (f"--dpkgopt=path-exclude={pattern}" for pattern in UNUSED)
        self._unpack("--variant=apt", "--dpkgopt=force-unsafe-io", *excluded)
        subprocess.run(as_root(["sh", "-ec", QUIET_INSTALLS, "sh", self.tree]), check=True)
        self._record(["apt"])

    def _install(self, packages: list[str], backports: bool) -> None:
        self.update_lists()
        release = ["--target-release", f"{self.suite}-backports"] if backports else []
        script = UNPACK_KERNEL if all(":" in package for package in packages) else INSTALL
        names = " ".join(packages) if len(packages) <= 4 else f"{len(packages)} packages"
        step(
            f"installing {names} in the {self.name} root (once)",
            self.command(["sh", "-ec", script, "sh", *release, *packages]),
            self.home / "install.log",
        )
        self._record(packages)

    def _record(self, packages: list[str]) -> None:
        draft = self.manifest.with_suffix(".new")
        draft.write_text("\n".join(sorted(self.packages().union(packages))) + "\n")
        draft.replace(self.manifest)

    def image(self) -> Path:
        """The root as an ext4 disk. A new one replaces the old by name, so running guests keep theirs."""
        image = self.home / "disk.ext4"

        def is_current() -> bool:
            return image.exists() and image.stat().st_mtime > self.manifest.stat().st_mtime

        if not is_current():
            with locked(self.home):
                if not is_current():
                    draft = image.with_suffix(".new")
                    draft.unlink(missing_ok=True)
                    layout = ["-t", "ext4", "-O", "^has_journal,^metadata_csum", "-m", "0"]
                    pack: Command = [tool("mke2fs"), "-q", *layout, "-d", self.tree, draft, "16G"]
                    step("packing the guest's disk", as_root(pack), self.home / "disk.log")
                    draft.replace(image)
        return image


updated: set[Root] = set()  # those whose package lists this process has read


class ForeignRoot(Root):
    """A root whose programs the host cannot run: packages are unpacked, and never configured."""

    def require(self, packages: Iterable[str], backports: bool = False) -> None:
        wanted = sorted(self.packages().union(packages))
        with locked(self.home):
            if set(wanted) != self.packages():
                self.manifest.unlink(missing_ok=True)
                self._unpack("--variant=extract", f"--include={','.join(wanted)}")
                self._record(wanted)


@dataclass(frozen=True)
class Overlay(Root):
    """A private, changeable view of another root."""

    base: Path = Path()

    def _with_tree(self, command: Command) -> Command:
        mount = """
            (cd "$1" && ln -sfn "$2" base && mkdir -p changes work tree &&
                mount -t overlay -o lowerdir=base,upperdir=changes,workdir=work,userxattr overlay tree)
            shift 2
            exec "$@"
        """
        return as_root(["sh", "-ec", mount, "sh", self.home, self.base, *command])

    def record_changes(self, folder: Path) -> None:
        """Describe in the new folder how this view differs from its base."""
        folder.mkdir()
        script = as_root([sys.executable, "-I", RIG / "changes.py", self.base, self.home / "changes", folder])
        if subprocess.run(script, check=False).returncode:
            raise RigError(f"cannot record the root's changes in {folder}")


@contextlib.contextmanager
def overlay(root: Root) -> Iterator[Overlay]:
    """A copy of root to change at will, gone afterwards."""
    scratch = Path(tempfile.mkdtemp(prefix="overlay-", dir=CACHE))
    try:
        copy = Overlay(f"{scratch.name}/{root.name}", root.suite, base=root.tree)
        copy.home.mkdir()
        yield copy
    finally:
        subprocess.run(as_root(["rm", "-rf", scratch]), check=False)


TRIXIE = Root("trixie", "trixie", backports=True)
BOOKWORM = Root("bookworm", "bookworm")
MORE_KERNELS = Root("trixie-kernels", "trixie", backports=True)  # kept out of the guest's disk
COMPILERS = Root("trixie-compilers", "trixie")
FORKY = Root("forky", "forky")
CROSS_TO_ARM64 = Root("trixie-cross", "trixie", architectures="amd64,arm64")
ARM64 = ForeignRoot("trixie-arm64", "trixie", architectures="arm64")


GUESTS = {"trixie": (TRIXIE, "guest-packages.txt"), "forky": (FORKY, "forky-packages.txt")}


def guest_root(debian: str = "trixie") -> Root:
    """The root that guests run, and that their programs are built in."""
    root, packages = GUESTS[debian]
    root.require(read_list(RIG / packages))
    return root


def compilers_root() -> Root:
    """Debian 13's compilers, and what they need to build a kernel."""
    COMPILERS.require(["make", "mount", "bc", "bison", "flex", "libelf-dev", "python3"])
    COMPILERS.require(["clang", "lld", "llvm"])
    COMPILERS.require(["g++", "g++-12", "g++-13", "gcc-14-plugin-dev"])
    return COMPILERS


def arm64_root() -> Root:
    ARM64.require(read_list(RIG / "arm64-packages.txt"))
    return ARM64

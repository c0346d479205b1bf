# SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
"""What scripts/guest promises its users. Every other guest suite's verdict rests on it."""

import subprocess
import tempfile
import unittest
from pathlib import Path

GUEST = Path(__file__).resolve().parents[2] / "scripts/guest"


class Guest(unittest.TestCase):
    def setUp(self):
        self.folder = Path(self.enterContext(tempfile.TemporaryDirectory(prefix="a b,'c")))

    def guest(self, *arguments):
        command = [GUEST, "--driver", "in-tree", *arguments]
        return subprocess.run(command, cwd=self.folder, capture_output=True, text=True, check=False)

    def test_arguments_output_files_and_status_cross_intact(self):
        (self.folder / "in").write_text("from the host")
        words = ["a  b", "it's", '"$HOME"', "", "two\nlines", "--", "*", "$(false)"]
        script = 'printf "[%s]" "$@" "$NOTE"; echo complaint >&2; cp in out; sleep 1000 & exit 3'
        result = self.guest("--env", "NOTE=x 'y'", "--", "sh", "-c", script, "sh", *words)
        self.assertEqual(result.returncode, 3, result.stderr)
        self.assertEqual(result.stdout, "".join(f"[{word}]" for word in [*words, "x 'y'"]))
        self.assertIn("complaint\n", result.stderr)
        self.assertEqual((self.folder / "out").read_text(), "from the host")

    def test_loss_applies_between_the_two_devices(self):
        ping = ["--", "ping", "-c", "1", "-I", "192.0.2.1", "192.0.2.2"]
        self.assertEqual(self.guest(*ping).returncode, 0)
        self.assertEqual(self.guest("--loss", "100", *ping).returncode, 1)

    def test_a_kernel_warning_fails_the_run(self):
        result = self.guest("--", "sh", "-c", "echo '<4>WARNING: CPU: 0 made up' >/dev/kmsg; sleep 1")
        self.assertEqual(result.returncode, 125)
        self.assertIn("WARNING: CPU: 0 made up", result.stderr)

    def test_a_panic_fails_the_run(self):
        result = self.guest("--", "sh", "-c", "echo c >/proc/sysrq-trigger")
        self.assertEqual(result.returncode, 125)
        self.assertIn("Kernel panic", result.stderr)

    def test_a_hang_fails_the_run(self):
        result = self.guest("--timeout", "1", "--", "sleep", "1000")
        self.assertEqual(result.returncode, 125)
        self.assertIn("did not finish", result.stderr)

    def test_bad_options_are_refused(self):
        for option in ("--loss=101", "--delay=5; true", "--cpus=0", "--env=1=2", "--package=-o"):
            self.assertEqual(self.guest(option, "--", "true").returncode, 2, option)


if __name__ == "__main__":
    unittest.main()

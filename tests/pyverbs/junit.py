# SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
"""Results as JUnit XML."""

from collections.abc import Sequence
from pathlib import Path
from xml.etree import ElementTree

from upstream import Result


def write(file: Path, results: Sequence[Result]) -> None:
    outcomes = [result.outcome for result in results]
    suite = ElementTree.Element("testsuite", name="pyverbs", tests=str(len(results)))
    suite.set("failures", str(outcomes.count("failed")))
    suite.set("skipped", str(outcomes.count("skipped")))
    for result in results:
        group, _, name = result.name.rpartition(".")
        case = ElementTree.SubElement(suite, "testcase", classname=group, name=name)
        case.set("time", f"{result.seconds:.3f}")
        if result.outcome == "failed":
            ElementTree.SubElement(case, "failure").text = result.detail
        elif result.outcome == "skipped":
            ElementTree.SubElement(case, "skipped", message=result.detail)
    file.parent.mkdir(parents=True, exist_ok=True)
    ElementTree.ElementTree(suite).write(file, encoding="utf-8", xml_declaration=True)

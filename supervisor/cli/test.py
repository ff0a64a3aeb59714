"""`test`: play cases, and report what differs."""

import asyncio
import re
from collections.abc import Mapping
from pathlib import Path
from xml.etree import ElementTree

from supervisor.cli.flags import TeamFlags
from supervisor.cli.terminal import one_line
from supervisor.errors import SettingsError
from supervisor.explain.cases import case
from supervisor.explain.cases.playing import Verdict, play
from supervisor.observe import logs


def run(flags: TeamFlags, paths: list[Path], junit: Path | None) -> int:
    settings = flags.settings(store="memory://")
    if not settings.agents:
        raise SettingsError("there are no agents; add --config FILE")
    cases = {str(path): case.read(path) for path in case.files_in(paths)}
    logs.configure("text", "error")
    verdicts = asyncio.run(play(cases, settings))
    for name, verdict in verdicts.items():
        print(f"{'FAILED' if verdict.differences else 'ok':6}  {one_line(name)}")
        print(_report(verdict), end="")
    failed = sum(bool(verdict.differences) for verdict in verdicts.values())
    print(f"{len(verdicts) - failed} passed, {failed} failed")
    if junit:
        _write_junit(junit, verdicts, failed)
    return int(failed > 0)


def _report(verdict: Verdict) -> str:
    return "".join(
        f"  {one_line(f'{verdict.turn}: {what}')}\n"
        f"    expected  {one_line(expected)}\n"
        f"    got       {one_line(got)}\n"
        for what, expected, got in verdict.differences
    )


def _write_junit(path: Path, verdicts: Mapping[str, Verdict], failed: int) -> None:
    counts = {"tests": str(len(verdicts)), "failures": str(failed), "errors": "0"}
    root = ElementTree.Element("testsuites")
    suite = ElementTree.SubElement(root, "testsuite", counts, name="a2a-supervisor")
    for name, verdict in verdicts.items():
        about = {"classname": "cases", "name": _for_xml(one_line(name))}
        test = ElementTree.SubElement(suite, "testcase", about, time=f"{verdict.seconds:.3f}")
        if verdict.differences:
            first = _for_xml(one_line(f"{verdict.turn}: {verdict.differences[0].what}"))
            ElementTree.SubElement(test, "failure", message=first).text = _for_xml(_report(verdict))
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        ElementTree.ElementTree(root).write(path, "utf-8", xml_declaration=True)
    except OSError as error:
        raise SettingsError(f"--junit: cannot write {path}: {error.strerror}") from None


def _for_xml(text: str) -> str:
    return re.sub("[\ud800-\udfff\ufffe\uffff]", "\ufffd", text)

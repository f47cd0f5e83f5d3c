"""A report as JUnit XML. A case that failed is a failure, and bad evidence is an error."""

import re
from pathlib import Path
from typing import Any
from xml.etree import ElementTree

from remit.core.errors import UsageError
from remit.evals.report import why_it_failed

Json = dict[str, Any]
_NOT_XML = re.compile("[^\t\n\r\x20-\ud7ff\ue000-\ufffd\U00010000-\U0010ffff]")


def write_junit(report: Json, path: Path) -> None:
    root = ElementTree.Element("testsuites", name=report["suite"])
    for label in (side["label"] for side in report["sides"]):
        group = ElementTree.SubElement(root, "testsuite", name=f"{report['suite']}.{label}")
        for case in (case for scenario in report["scenarios"] for case in scenario[label]["cases"]):
            name = case["scenario"] + (f"[{case['repeat']}]" if report["repeats"] > 1 else "")
            outcome = {True: None, False: "failure", None: "error"}[case["passed"]]
            _add(group, name, case["duration_ms"], outcome, why_it_failed(case), case["run"])
    group = ElementTree.SubElement(root, "testsuite", name=f"{report['suite']}.verdict")
    problems = [problem["message"] for problem in report["problems"]]
    _add(group, "the evidence is whole", 0, "error" if problems else None, problems, report["id"])
    if len(report["sides"]) == 2 and not problems:
        outcome = "failure" if report["verdict"] == "worse" else None
        _add(group, "the candidate is no worse", 0, outcome, ["The candidate is worse."], report["id"])
    for element in (root, *root):
        for count, tag in (("tests", "testcase"), ("failures", "failure"), ("errors", "error")):
            element.set(count, str(len(list(element.iter(tag)))))
    ElementTree.indent(root)
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        ElementTree.ElementTree(root).write(path, "utf-8", xml_declaration=True)
    except OSError as error:
        step = f"The results are kept: remit eval show {report['id']} --junit FILE"
        raise UsageError(f"Cannot write {path}: {error.strerror}. {step}") from None


def _add(group: ElementTree.Element, name: str, ms: int, outcome: str | None, why: list[str], run: str) -> None:
    case = ElementTree.SubElement(group, "testcase", classname=group.attrib["name"], name=name, time=f"{ms / 1000:.3f}")
    if outcome is not None:
        lines = [_NOT_XML.sub("\ufffd", line) for line in why]
        ElementTree.SubElement(case, outcome, message=lines[0]).text = "\n".join(lines)
    ElementTree.SubElement(case, "system-out").text = f"remit trace {run}"

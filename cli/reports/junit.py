"""The report as JUnit XML, for a CI system."""

from xml.etree.ElementTree import Element, SubElement, indent, tostring

from seatrial.checks.report.origin import MOMENT
from seatrial.checks.report.results import Report
from seatrial.cli.reports import cases, outline

SUITE = "seatrial"


def render(report: Report) -> str:
    listed, verdict = cases.of_checks(report), cases.of_verdict(report)
    is_told = report.verdict == "pass" or any(case.outcome == verdict.outcome for case in listed)
    if not is_told or any(map(outline.is_fault, outline.unraised(report))):
        listed.append(verdict)
    outcomes = [case.outcome for case in listed]
    totals = {
        "name": SUITE,
        "tests": str(len(listed)),
        "failures": str(outcomes.count("failure")),
        "errors": str(outcomes.count("error")),
    }
    root = Element("testsuites", totals)
    seconds = f"{sum(case.seconds for case in listed):.1f}"
    suite = SubElement(root, "testsuite", totals, skipped=str(outcomes.count("skipped")), time=seconds)
    properties = SubElement(suite, "properties")
    SubElement(properties, "property", name="verdict", value=report.verdict)
    SubElement(properties, "property", name="trained", value=str(report.trained).lower())
    for name, value in report.origin.to_json().items():
        if value:
            SubElement(properties, "property", name=name, value=outline.one_line(value))
    if MOMENT.fullmatch(report.origin.time):
        suite.set("timestamp", report.origin.time.removesuffix("Z"))  # JUnit's schema has no time zone
    suite.extend(map(_testcase, listed))
    SubElement(suite, "system-out").text = f"{verdict.message}\n{verdict.details}"
    indent(root)
    # ASCII, so that the file is what it declares in any locale.
    return f'<?xml version="1.0" encoding="UTF-8"?>\n{tostring(root, "us-ascii").decode()}\n'


def _testcase(case: cases.Case) -> Element:
    element = Element("testcase", classname=SUITE, name=case.name, time=f"{case.seconds:.1f}")
    if case.outcome == "passed":
        SubElement(element, "system-out").text = case.details
    elif case.outcome == "skipped":
        SubElement(element, "skipped", message=case.message)
    else:
        SubElement(element, case.outcome, message=case.message).text = case.details
    return element

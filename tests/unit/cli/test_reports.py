import io
import json
import re
import sys
from dataclasses import replace
from html.parser import HTMLParser
from xml.etree import ElementTree

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from markdown_it import MarkdownIt

from seatrial.checks.report.origin import Origin
from seatrial.checks.report.results import Coverage, Gap, JobResult, Report
from seatrial.cli import reports
from seatrial.cli.progress import Progress
from seatrial.cli.reports import curve, matrix
from seatrial.errors import UsageError
from tests.unit.reports import BROKEN, CAUSE, GAP, HEALTHY, REQUIRED_SKIPPED, SYMPTOM, WAIVED, result

READABLE = [format for format in reports.FORMATS if format not in ("json", "github")]  # the last is for `lint`
PIECES = [
    *("<script>x</script>", "</td>", '" onload="', "]]>", "<!--", "&amp;", "{{ 7*7 }}", "[bold]", ":smile:"),
    *("```", "`", "|", "\\", "*a*", "_a_", "~~a~~", "[a](b)", "![a](b)", "# a", "- a", "https://a.invalid", "    "),
    *("\n", "\r", "\t", "\x00", "\x1b[2J", "\x9b", "\x85", "\u202e", "\u2028", "\ud800", "\uffff"),
]
foreign = st.lists(st.sampled_from(PIECES) | st.text(max_size=3), max_size=5).map(lambda bits: f"a{''.join(bits)}z")


def saying(words):
    """A report with these words wherever a cluster has a say."""
    symptom = replace(SYMPTOM, subject=words, summary=words)
    cause = replace(CAUSE, subject=words, summary=words, evidence=(words,), fix=words, fix_command=words)
    checks = (
        result("network.pairs", "fail", words, cause),
        result("dns.names", "fail", words, symptom),
        *(result(f"gpu.{status}", status, words) for status in ("pass", "skipped", "error")),
    )
    coverage = Coverage(2, 1, (words,), (Gap("dns.names", words, words),))
    findings = (replace(cause, explains=(symptom,)),)
    return Report("fail", False, (words,), checks, findings, coverage, ((words, words, words),))


class Page(HTMLParser):
    def __init__(self, html):
        super().__init__()
        self.tags, self.text = [], ""
        self.feed(html)

    def handle_starttag(self, tag, attributes):
        self.tags.append((tag, [name for name, _ in attributes]))

    def handle_data(self, data):
        self.text += data


def from_markdown(source):
    return Page(MarkdownIt().enable(["table", "strikethrough"]).render(source))


SHAPES = {
    "text": lambda text: len(text.splitlines()),
    "junit": lambda text: [(each.tag, list(each.attrib)) for each in ElementTree.fromstring(text).iter()],
    "markdown": lambda text: from_markdown(text).tags,
    "html": lambda text: Page(text).tags,
}
READERS = {
    "text": str,
    "junit": lambda text: "".join(ElementTree.fromstring(text).itertext()),
    "markdown": lambda text: from_markdown(text).text,
    "html": lambda text: Page(text).text,
}


def read(report, format):
    return READERS[format](reports.render(report, format))


def outcomes(report):
    cases = ElementTree.fromstring(reports.render(report, "junit")).iter("testcase")
    return {case.get("name"): case[0].tag.replace("system-out", "passed") for case in cases}


@pytest.mark.parametrize("format", READABLE)
def test_every_format_tells_the_cause_the_fix_and_the_coverage(format):
    told = [CAUSE.summary, *CAUSE.evidence, CAUSE.fix, CAUSE.fix_command, SYMPTOM.summary, "likely", "1 cause found"]
    covered = ["Probed 3 of 4 nodes, in team-a", GAP.why, "gpu.compute (the GPUs are simulated)", "Simulated here: gpu"]
    broken, healthy = read(BROKEN, format), read(HEALTHY, format)
    assert [words for words in told + covered if words not in broken] == []
    assert [words for words in covered if words not in healthy] == []


@pytest.mark.parametrize("format", READABLE)
def test_a_finding_of_no_check_is_not_lost(format):
    assert CAUSE.summary in read(replace(BROKEN, checks=HEALTHY.checks), format)


@pytest.mark.parametrize("format", READABLE)
def test_a_report_with_a_finding_points_to_explain(format):
    assert f"seatrial explain {CAUSE.id}" in read(BROKEN, format)
    assert "seatrial explain" not in read(HEALTHY, format)


@pytest.mark.parametrize("format", ["text", "markdown", "html"])
def test_the_details_of_a_job_are_shown(format):
    job = JobResult("namespace/a/job/b", "queued", "job/b in a waits", 0, details=("job/c holds 4 GPUs",))
    assert job.details[0] in read(replace(HEALTHY, command="why", jobs=(job,)), format)


@pytest.mark.parametrize("format", READABLE)
def test_an_answer_from_saved_evidence_says_so(format):
    report = replace(BROKEN, evidence_file="kept/a.json", origin=Origin(time="2025-03-04T05:06:07Z"))
    assert "From evidence that was saved on 2025-03-04 at 05:06:07 UTC in kept/a.json." in read(report, format)


def test_text_shows_a_cause_once_and_points_to_it(capsys):
    reports.write(BROKEN, "text")
    shown = capsys.readouterr().out
    assert shown == reports.render(BROKEN, "text")
    assert shown.count(CAUSE.summary) == 1
    assert "Explained by network.node-cut-off on node/worker-2." in shown


def test_json_nests_symptoms_and_has_the_coverage(capsys):
    reports.write(BROKEN, "json")
    report = json.loads(capsys.readouterr().out)
    assert [symptom["id"] for symptom in report["findings"][0]["explains"]] == [SYMPTOM.id]
    assert report["coverage"] == {"nodes": 4, "nodes_probed": 3, "namespaces": ["team-a"], "not_tested": [vars(GAP)]}


def test_junit_is_red_exactly_when_the_verdict_is():
    assert list(outcomes(BROKEN).values()) == ["failure", "failure", "skipped", "error"]
    assert set(outcomes(HEALTHY).values()) == set(outcomes(WAIVED).values()) == {"passed", "skipped"}
    assert outcomes(REQUIRED_SKIPPED)["verdict"] == "error"
    assert outcomes(replace(BROKEN, checks=HEALTHY.checks))["verdict"] == "failure"


def test_an_unknown_format_is_named():
    with pytest.raises(UsageError, match="did you mean html"):
        reports.write(HEALTHY, "htm")


@pytest.mark.parametrize("format", READABLE)
def test_text_from_a_cluster_stays_text(format):
    shape = SHAPES[format](reports.render(saying("harmless"), format))

    def stays_text(words):
        rendered = reports.render(saying(words), format)
        assert SHAPES[format](rendered) == shape
        assert not re.search("[\x00-\x08\x0b-\x1f\x7f-\x9f\u202e]", READERS[format](rendered.encode().decode()))
        if words.isprintable():
            assert f"Simulated here: {words}." in READERS[format](rendered)

    stays_text("".join(PIECES))
    stays_text("".join(filter(str.isprintable, PIECES)))
    settings(max_examples=40)(given(foreign)(stays_text))()


@given(foreign)
def test_text_from_a_file_starts_no_workflow_command(words):
    finding = replace(CAUSE, summary=words, evidence=(words,), fix=words, snippet=words, file=words, line=1)
    report = replace(saying(words), command="lint", findings=(finding,), checks=saying(words).checks[:3])
    annotation, gap, _ = reports.render(report, "github").splitlines()
    assert re.match(rf"::error file=[^:,]+,line=1,title={CAUSE.id}::", annotation)
    assert gap.startswith("::notice::")


def test_the_page_stands_alone_and_draws_the_matrix_the_chain_and_the_curve():
    page = reports.render(replace(BROKEN, losses=HEALTHY.losses), "html")
    assert not re.search(r'<script|<link|src=|url\(|@import|href="[^#]', page)
    assert (page.count('<td class="fail"'), page.count('<td class="ok"'), page.count("<path ")) == (4, 5, 2)
    assert SYMPTOM.summary in page.partition('<ul class="chain"')[2].partition("</ul>")[0]
    assert all(f'id="{anchor}"' in page for anchor in re.findall('href="#([^"]*)', page))


def test_the_matrix_of_a_big_cluster_shows_the_bad_node():
    pairs = [(f"n{node}", f"n{(node + step) % 5000}") for node in range(5000) for step in (1, 7, 49)]
    shown = matrix.of((*pair, "timed out" if "n4321" in pair else "ok") for pair in pairs)
    assert "n4321" in shown.nodes
    assert (len(shown.nodes), shown.all_nodes, shown.hidden_suspects) == (matrix.MOST_NODES, 5000, 0)


def test_the_matrix_leaves_out_only_a_domain_that_all_nodes_share():
    pairs = [("a.ec2.internal", "b.ec2.internal"), ("a.east", "a.west"), ("10.0.0.1", "11.0.0.1")]
    assert [matrix.of([(*pair, "ok")]).domain for pair in pairs] == [".ec2.internal", "", ""]


@given(st.lists(st.lists(st.floats(), max_size=5), max_size=3))
def test_any_losses_are_drawn_inside_the_frame(losses):
    for line in curve.of(losses).lines.values():
        for x, y in re.findall(r"[ML]([^ ]+) ([^MLh]+)", line.path):
            assert curve.LEFT <= float(x) <= curve.RIGHT
            assert curve.TOP <= float(y) <= curve.BOTTOM


def make_progress():
    with Progress() as progress:
        progress.status("dns.names", "waiting")
        progress.status("network.pairs", "running")
        progress.say("pulling [bold]\x1b]0;title\x07")
        progress.status("network.pairs", "fail")


def test_progress_is_plain_lines_in_a_log(capsys):
    make_progress()
    assert capsys.readouterr() == ("", "pulling [bold]\\x1b]0;title\\x07\n  network.pairs: fail\n")


def test_progress_is_live_in_a_terminal(monkeypatch):
    class Terminal(io.StringIO):
        def isatty(self):
            return True

    monkeypatch.setattr("os.environ", {"TERM": "xterm"})
    monkeypatch.setattr(sys, "stderr", terminal := Terminal())
    make_progress()
    shown = terminal.getvalue()
    assert "1 of 2 checks done" in shown
    assert "pulling [bold]\\x1b]0;title\\x07" in shown
    assert shown.rfind("\x1b[?25h") > shown.rfind("\x1b[?25l")  # the cursor is back

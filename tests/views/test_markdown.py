"""The Markdown report, read back by a CommonMark parser with GitHub's tables and strikethrough."""

import re
from html import unescape

from hypothesis import example, given
from hypothesis import strategies as st
from markdown_it import MarkdownIt
from msgspec.structs import replace

from abreast.agents.result import Finding
from abreast.runner.findings import MergedFinding
from abreast.runner.report import ReviewReport, report
from abreast.text import one_line
from abreast.views.text import markdown, markdown_escaping
from support.views import HOSTILE, MARKUP

to_html = MarkdownIt("commonmark").enable(["table", "strikethrough"]).render
PIECES = [
    *"\\`*_[]()<>|~&$#:!-+=.@1 a\n\t",
    "``",
    "<b>",
    "&amp;",
    "http://x",
    "www.",
    "1. ",
    "---",
    "![",
    "GH-",
]
written = st.lists(st.sampled_from(PIECES), min_size=1, max_size=12).map("".join).filter(str.strip)


def as_read(html):
    return unescape(html).replace("\u200b", "")


def cells(html):
    return re.findall(r"<td>(.*?)</td>", html, re.DOTALL)


@given(written)
@example(HOSTILE)
def test_any_text_stays_text_in_a_list_and_in_a_table(text):
    item = re.fullmatch(r"<ul>\n<li>([^<]*)</li>\n</ul>\n", to_html(f"- {markdown_escaping.text(text)}"))
    prose, code = cells(
        to_html(f"| a | b |\n|---|---|\n| {markdown_escaping.text(text)} | {markdown_escaping.code(text)} |")
    )
    code = re.fullmatch("<code>([^<]*)</code>", code)
    assert "<" not in prose
    assert as_read(item[1]) == as_read(prose) == as_read(code[1]) == one_line(text)


def test_an_agent_can_notify_nobody_close_no_issue_and_leave_no_link():
    source = markdown_escaping.text(
        "@team fixes #12 and GH-3, see https://example.invalid or www.example.invalid"
    )
    assert not re.search(r"@\w|#\d|GH-\d", unescape(to_html(source)))
    assert "https://" not in source and "www." not in source


def test_a_pull_request_shows_each_claim_beside_what_abreast_saw(feature):
    body = feature.output("report", "--format", "markdown")
    html = to_html(body)
    assert html.startswith("<h2>Split billing out of the monolith</h2>\n<p><strong>Blocked</strong> · 2 of 4")
    assert [as_read(re.sub("</?code>", "", cell)) for cell in cells(html)[-5:]] == [
        *("search", "sh check.sh", "12 passed", "1 failed, 11 passed", "❌ failed")
    ]
    assert MARKUP in as_read(html) and "<script" not in html and "<a " not in html
    assert str(feature.folder) not in body


def test_an_audit_has_both_sides_and_a_table_for_each_repository(audit):
    html = to_html(audit.output("report", "--format", "markdown"))
    contradictions, findings = html.partition("<h3>Contradictions</h3>")[2].split("<h3>Findings</h3>")
    assert cells(contradictions)[4:] == [
        *("<code>second</code>", "no", "<code>src/db.py:12</code>", "The driver binds every parameter.")
    ]
    assert re.findall("<h4>(.*)</h4>", findings) == ["worker", "shop", "web"]
    assert cells(findings)[0] == "critical" and len(cells(findings)) == 6 * 5
    assert f"<code>abreast show first --run {audit.run_id}</code>" in findings


def test_a_long_audit_still_fits_a_pull_request(audit):
    state = audit.state()
    findings = [
        MergedFinding(str(audit.repo), f"case {n}", "yes", ("first",), "why " * 100) for n in range(500)
    ]
    body = markdown.render(state, replace(report(state), findings=findings))
    assert 50_000 < len(body) < 65_536 and "Cut short" in body
    assert "nothing was verified" in body


def test_the_subject_of_a_reviewers_finding_or_a_contradiction_is_whole(audit):
    state, subject = audit.state(), "word " * 200 + "ends here"
    found = report(state)
    findings = (Finding(subject, "wrong", severity="high"),)
    review = ReviewReport(agent="critic", summary="No.", findings=findings, test_changes="", log="")
    found = replace(
        found,
        units=[replace(found.units[0], review=review), *found.units[1:]],
        contradictions=[replace(found.contradictions[0], subject=subject)],
    )
    assert markdown.render(state, found).count(subject) == 2

"""A reviewer's findings as notes, at the lines where the diff now has them."""

import dataclasses
import os
from collections.abc import Iterator

from msgspec.structs import replace

from abreast.agents.result import Finding
from abreast.git.command import GitError
from abreast.runner.state.records import Review
from abreast.views import patch
from abreast.views.diff import EVERY_LINE, Diff
from abreast.views.review.caching import cached_for_commits
from abreast.views.review.notes import Note


def notes_of(review: Review, label: str, diff: Diff) -> Iterator[Note]:
    findings = tuple(
        each if each.path and 0 < (each.line or 0) < EVERY_LINE else replace(each, line=None)
        for each in review.findings
    )
    if review.work != diff.change.commit and any(each.line for each in findings):
        since = diff.change._replace(base=review.work)
        findings = _followed(dataclasses.replace(diff, change=since), findings)
    credit = f"{review.agent}, on {label}"
    for each in findings:
        detail = each.detail or ""
        yield Note("finding", each.path, each.subject, each.line, "new", detail, each.severity, credit)
    if review.test_changes:
        yield Note("test", None, review.test_changes, credit=credit)


@cached_for_commits(256)
def _followed(since: Diff, findings: tuple[Finding, ...]) -> tuple[Finding, ...]:
    """`since` is all that has changed after the review, such as a sibling's lines or a fix."""
    try:
        files = {file.old_path or file.path: file for file in since.files()}
    except GitError:  # Git may have pruned the commit that was reviewed.
        return tuple(replace(each, line=None) for each in findings)

    def followed(finding: Finding) -> Finding:
        if not (finding.line and (file := files.get(os.path.normpath(finding.path or "")))):
            return finding
        with since.to_read(of=[file], around=EVERY_LINE) as text:
            numbers = {line.old: line.new for line in patch.lines(text) if line.old}
        if not numbers:  # Only its name or mode has changed.
            return replace(finding, path=file.path)
        return replace(finding, path=file.path, line=numbers.get(finding.line))

    return tuple(map(followed, findings))

"""Each file that users write gives the same result, however an editor or a shell saved it."""

import pytest

from abreast.plan.files import NotText, decode
from abreast.plan.settings_file import changed_since
from abreast.plan.task_list import read_task_list
from support.plans import AGENT, load
from support.repos import git

FILES = {
    "abreast.yaml": f"{AGENT}goal: Café\ngates: [{{run: check, hidden: true}}]\n",
    "RULES.md": "No “TODO”.\nNone.\n",
    "TODO.md": "- [ ] Naïve 😀\n  with a detail\n",
    "plan.yaml": "review: {rules: RULES.md}\nunits: [{label: a, prompt: Zoë 😀, writes: src}]\n",
}


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16", "utf-16-be"])
def test_every_file_is_read_as_windows_saves_it(repo, encoding):
    for name, text in FILES.items():
        (repo / name).write_text(text, encoding, newline="\r\n")
    git(repo, "add", "abreast.yaml")

    plan = load((repo / "plan.yaml").read_bytes())

    assert (plan.goal, plan.units[0].prompt, plan.review.rules) == ("Café", "Zoë 😀", "No “TODO”.\nNone.")
    assert plan.hidden_files == (str(repo / "abreast.yaml"),)
    assert "abreast.yaml are only unadvertised" in str(plan.notes)
    assert changed_since(plan.settings_files) == []
    [task] = read_task_list("TODO.md").tasks
    assert "Naïve 😀\nwith a detail" in task.prompt


@pytest.mark.parametrize(
    "data", [b"a\n\xe9", b"\xef\xbb\xbfa\n\xe9\n", "a\n\ud800b\n".encode("utf-16", "surrogatepass")]
)
def test_bytes_that_are_not_text_are_found_by_line(data):
    with pytest.raises(NotText) as refused:
        decode(data)
    assert refused.value.line == 2

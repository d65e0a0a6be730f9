"""What `check` says of candidates and reviewers."""

from abreast.plan.outline import outline
from abreast.views.text.outline import as_text
from support.plans import load

PLAN = """
agents: {one: {command: 'true'}, two: {command: 'true'}, critic: {command: 'true'}}
review: {agent: critic}
units:
  - {label: a, prompt: Do it., writes: src, best_of: [one, two]}
"""


def test_candidates_and_their_reviewers_are_named_and_counted(repo):
    text = as_text(outline(load(PLAN)))

    assert "  a (best of 2)\n" in text
    assert "    agents    one, two\n    reviewer  critic\n" in text
    assert "The run starts 4 agents if all goes well, and up to 16 if not." in text


def test_the_judge_is_counted(repo):
    shown = outline(load(PLAN + "agent: one\njudge: true\n"))

    assert (shown.fewest_agents, shown.most_agents) == (5, 17)


def test_an_agent_that_only_reviews_gets_no_note_on_its_scope(repo):
    assert [note.split()[0] for note in load(PLAN).notes if "has no hook" in note] == ["one", "two"]


def test_an_agent_that_may_write_anywhere_gets_no_note_on_its_scope(repo):
    anywhere = PLAN.replace("writes: src", "writes: '**'")

    assert not any("has no hook" in note for note in load(anywhere + "overlap: merge\n").notes)
    assert any("has no hook" in note for note in load(anywhere + "overlap: lock\n").notes)

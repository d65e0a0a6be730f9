import re
from pathlib import Path

ROOT = Path(__file__).parents[2]
MANUAL = sorted(ROOT.glob("docs/**/*.md"))
PAGES = [ROOT / "README.md", *MANUAL, *ROOT.glob("examples/*.md")]
CODE = re.compile(r"^```.*?^```", re.DOTALL | re.MULTILINE)
# Its example tasks write pages of some other project.
EXAMPLE_TASKS = ROOT / "src/abreast/templates/parallel.md"


def prose(page):
    return CODE.sub("", page.read_text())


def links(page):
    found = re.findall(r"\]\(([^)\s]+)\)", prose(page))
    return [link.partition("#")[::2] for link in found if "://" not in link]


def anchors(page):
    headings = re.findall(r"^#+ (.*)", prose(page), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


def exists(target, anchor):
    return target.exists() and (not anchor or anchor in anchors(target))


def test_every_link_leads_somewhere():
    broken = [
        f"{page.relative_to(ROOT)}: {path}#{anchor}"
        for page in PAGES
        for path, anchor in links(page)
        if not exists(page.parent / path if path else page, anchor)
    ]
    assert broken == []


def test_the_readme_lists_every_page():
    listed = {ROOT / path for path, _ in links(ROOT / "README.md")}
    assert set(MANUAL) - listed == set()


def test_every_page_that_the_source_names_exists():
    sources = [
        file
        for folder in ("src", "make", "bench", "examples")
        for file in (ROOT / folder).rglob("*")
        if file.suffix in (".py", ".md", ".yaml", ".html", ".js", ".sql", ".mk", ".sh")
    ]
    named = [
        (file, path, anchor)
        for file in sources
        if file != EXAMPLE_TASKS
        for path, anchor in re.findall(r"\b(docs/[\w/-]+\.md)(?:#([\w-]+))?", file.read_text())
    ]
    assert named
    assert [each for each in named if not exists(ROOT / each[1], each[2])] == []

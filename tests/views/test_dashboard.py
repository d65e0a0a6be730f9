"""The dashboard's pages, as the server renders them."""

import re
import shutil
from html import unescape
from urllib.parse import urljoin

import pytest

from abreast.store import open_store
from abreast.text import plain
from abreast.views import logs
from support.pages import follow, words
from support.views import MARKUP, Project


def crawl(client):
    pages, pending = {}, ["/"]
    while pending:
        if (address := pending.pop()) not in pages:
            pages[address] = client.get(address)
            links = re.findall(r'<[^>]* (?:href|src)="([/?][^"#]*)', pages[address].text)
            pending += [urljoin(address, unescape(link)) for link in links if "/report." not in address]
    return pages


@pytest.mark.parametrize("run", ["feature", "audit"])
def test_every_link_works_and_what_agents_wrote_stays_text(request, visitor, run):
    project = request.getfixturevalue(run)
    with open_store(project.store) as store, store.read() as tx:
        before = tx.all("SELECT * FROM counters")
    pages = crawl(visitor(project.store))
    assert len(pages) > 25 and any(MARKUP in words(page) for page in pages.values())
    for address, page in pages.items():
        assert page.status_code == 200, address
        assert "default-src 'none'" in page.headers["content-security-policy"]
        assert plain(page.text) == page.text
        if "html" in page.headers["content-type"]:
            assert "<script>" not in page.text and "<b>" not in page.text, address
            assert not re.search(r'(?:href|src)="(?![/?#]|data:)', page.text), address
    with open_store(project.store) as store, store.read() as tx:
        assert tx.all("SELECT * FROM counters") == before


def test_a_blocker_comes_with_its_command_and_its_log(feature, visitor):
    client = visitor(feature.store)
    page = client.get(f"/runs/{feature.run_id}")
    assert f"abreast resume {feature.run_id} --retry search" in words(page)
    assert "\n1 failed, 11 passed</pre>" in follow(client, page, "Open the log").text
    lane = page.text.partition('id="lane-export"')[2].partition("</tr>")[0]
    kinds = [kind for kind in re.findall(r'<rect class="(\w+)"', lane) if kind != "setup"]
    assert kinds == ["work", "queue", "verification", "fix", "queue", "verification"]


def test_a_red_base_is_told_once_with_its_log_and_its_way_on(tmp_path, visitor):
    project = Project(tmp_path).run(
        [{"label": "a", "run": "touch a", "writes": ["a"]}], gates=["echo 'no db'; false"]
    )
    client = visitor(project.store)
    page = client.get(f"/runs/{project.run_id}")
    assert "The run needs you base_red" in words(page)
    assert "needs you: base_red" in words(client.get("/"))
    log = follow(client, page, "Open the log")
    assert "\nno db</pre>" in log.text and "Log of the cause of base_red" in words(log)
    assert f"abreast resume {project.run_id} --setup CMD" in words(follow(client, page, "a"))
    status = project.output("status")
    assert status.count('no db"') == 1 and "a: ! BLOCKED — see base_red above" in status


def test_a_run_is_found_from_each_of_its_repositories(audit, visitor, tmp_path):
    location = shutil.copytree(audit.folder / "worker/.git/abreast", tmp_path / "copy") / "store.db"
    client = visitor(location)
    assert "jobs are unpickled" in words(follow(client, client.get("/"), "Audit input handling"))

    with open_store(str(location)) as store, store.write() as tx:
        assert tx.execute("UPDATE run_links SET store = ? WHERE store <> ''", str(tmp_path / "gone/store.db"))
    assert "There is no run here yet" in words(client.get("/"))
    assert client.get(f"/runs/{audit.run_id}").status_code == 404 and not (tmp_path / "gone").exists()


@pytest.mark.full
def test_a_run_in_postgres_is_shown_too(tmp_path, postgres, visitor):
    project = Project(tmp_path)
    project.env["ABREAST_STORE"] = location = postgres.new_store()
    project.run([{"label": "a", "run": "echo it ran"}], gates=[])
    pages = crawl(visitor(location))
    assert {page.status_code for page in pages.values()} == {200}
    assert "it ran" in words(pages[f"/runs/{project.run_id}/units/a/logs"])


@pytest.mark.parametrize(
    ("address", "status", "message"),
    [
        ("/runs/%3Cb%3E%00", 404, "There is no run `&lt;b&gt;`"),
        ("/runs/RUN/units/nobody/diff", 404, "has no unit `nobody`"),
        ("/runs/RUN/units/search/logs?log=../../store.db", 404, "no such log"),
        ("/runs/RUN/units/search/logs?from=-1", 400, "must be a whole number"),
        ("/runs/RUN/diff?file=nope", 404, "not in this diff"),
        ("/runs/RUN/diff?page=" + "9" * 30, 400, "must be a whole number"),
        ("/runs/RUN/diff?page=999", 200, "src/app.txt"),
        ("/runs/RUN/report.pdf", 404, "report.html, report.md or report.json"),
        ("/assets/site.py", 404, "no such file"),
    ],
)
def test_a_wrong_address_is_explained(feature, visitor, address, status, message):
    response = visitor(feature.store).get(address.replace("RUN", feature.run_id))
    assert response.status_code == status and message in response.text


def test_it_only_reads_and_sends_an_unchanged_page_once(feature, visitor):
    client, address = visitor(feature.store), f"/runs/{feature.run_id}"
    assert client.post(address).status_code == 405
    assert (
        client.get(address, headers={"If-None-Match": client.get(address).headers["etag"]}).status_code == 304
    )


def test_a_store_that_is_away_is_said_to_be(tmp_path, visitor):
    (tmp_path / "file").touch()
    response = visitor(tmp_path / "file/store.db").get("/")
    assert response.status_code == 503 and "Cannot show this" in response.text


def test_a_large_diff_and_a_large_log_are_paged(tmp_path, visitor, full):
    files = 10_000 if full else 50
    command = (
        f"mkdir out; for n in $(seq {files}); do echo $n > out/f$n; done; seq 2500 > out/a-long; "
        "head -c 9000000 /dev/zero | tr '\\0' x > out/a-huge; echo first"
    )
    project = Project(tmp_path).run([{"label": "a", "run": command, "writes": ["out"]}], gates=[])
    with open(logs.of_unit(project.state(), "a")[0].path, "r+b") as log:
        log.seek(10**9)
        log.write(b"\nlast\n")
    client, unit = visitor(project.store), f"/runs/{project.run_id}/units/a"

    page = client.get(f"{unit}/diff")
    assert f"1 to 20 of {files + 2:,} files" in words(page) and len(page.text) < 200_000
    assert "too large to show" in words(page) and " 400 400 This file continues" in words(page)
    assert f"{files - files % 20 + 1:,} to {files + 2:,} of" in words(follow(client, page, "Last"))
    longer = follow(client, page, "Later lines")
    assert " 2000 2000 This file continues" in words(longer)
    end = follow(client, longer, "Later lines")
    assert "Earlier lines 2001 2001 " in words(end) and "2500 2500" in words(end)
    assert "Later lines" not in end.text

    page = client.get(f"{unit}/logs")
    assert "last</pre>" in page.text and "1 GB" in words(page) and len(page.text) < 200_000
    assert '<pre class="log">\nfirst</pre>' in follow(client, page, "Start").text

"""Only the browser in which the person typed the code can act."""

import os
import sys
from pathlib import Path

import pytest

from support.repos import abreast
from support.runs import executable, unit
from support.servers import Server
from support.ui import opened_ui


def test_nobody_else_can_press_a_button(project):
    project.run(unit("tax", "echo 20 > tax"), gates=["true"])
    with opened_ui(project) as ui:
        land, other = ui.offer("land"), ui.client()
        assert other.post("/ui/act", json=land).status_code == 403
        assert "wrong" in other.post("/ui/unlock", json={"code": "aaaa-aaaa-aaaa"}).json()["refusal"]
        ui.unlock().terminal.wait_for("The code has been used")
        assert "has been used" in other.post("/ui/unlock", json={"code": ui.codes[0]}).json()["refusal"]

        # A server on another port gets the cookie, and the key is in the browser's profile.
        cookie = "; ".join(map("=".join, ui.http.cookies.items()))
        key = ui.http.headers["Abreast-Key"]
        for half in ({"Cookie": cookie}, {"Abreast-Key": key}):
            assert other.post("/ui/act", json=land, headers=half).status_code == 403
        for foreign in ({"Origin": "http://127.0.0.1:1"}, {"Origin": "null"}, {"Host": "example.invalid"}):
            headers = {"Cookie": cookie, "Abreast-Key": key, **foreign}
            assert other.post("/ui/act", json=land, headers=headers).status_code == 403
        assert ui.http.get("/ui/act").status_code == 405
        assert [ui.http.post(path).status_code for path in ("/mcp", "/v1/tools/penny-lock")] == [404, 404]
        assert "<p>Nothing is here." in ui.http.get(f"/runs/{ui.run}/units").text
        for body in (b"", b"[", b"[" * 999, b'{"name": "land"}', b" " * 2**21):
            assert ui.http.post("/ui/act", content=body).json()["refusal"]
        assert project.files("main") == set()

        ui.terminal.type("\n")
        ui.terminal.wait_for("Enter.\n\nTo act")
        assert other.post("/ui/unlock", json={"code": ui.codes[1]}).json()["key"] != key
        assert ui.act(land).startswith("Landed on main.")


@pytest.mark.full
def test_no_secret_reaches_a_program_or_a_file(project, home):
    executable(
        browser := project.root / "browser",
        '{ echo "$@"; env; } > "$NOTES/x"; mv "$NOTES/x" "$NOTES/browser"',
    )
    looks = '[ $TRY = 1 ] && give_up decision "Which?"; env > "$NOTES/env"; echo 20 > tax'
    run = project.run(unit("tax", looks)).report["run"]
    with opened_ui(project, run[-4:], browser=browser) as ui:
        assert project.await_note("browser").startswith(f"{ui.url}/runs/{run}\n")
        ui.unlock().act(ui.offer("answer", "tax"), text="20")
        ui.offer("land")
        secrets = [
            ui.codes[0],
            ui.codes[0].replace("-", ""),
            ui.http.headers["Abreast-Key"],
            *ui.http.cookies.values(),
        ]
        texts = [
            file.read_bytes()
            for folder in (project.root, home)
            for file in folder.rglob("*")
            if file.is_file()
        ]
        texts += [ui.http.get(page).content for page in ("/", f"/runs/{run}", f"/runs/{run}/report.html")]
        assert not [secret for secret in secrets for text in texts if secret.encode() in text]
        assert "ABREAST_RUN=" in project.note("env") and "AS_SEEN" not in project.note("env")
        if sys.platform == "linux" and os.getuid():
            assert Path(f"/proc/{ui.terminal.process.pid}/mem").stat().st_uid == 0


def test_the_code_is_shown_only_on_a_terminal(project):
    done = abreast(project.repo, "ui", "--port", "0", "--no-open")
    assert (done.returncode, done.stdout) == (2, "") and "Run it in a terminal" in done.stderr


@pytest.mark.full
def test_serve_has_no_button(project):
    run = project.run(unit("tax", "echo 20 > tax")).report["run"]
    with Server(project.repo / ".git/abreast/store.db") as server:
        for page in ("", "/diff", "/units/tax"):
            text = server.http.get(f"/runs/{run}{page}").text
            assert "tax" in text and "<form" not in text and "ui.js" not in text
        assert [server.http.post(f"/ui/{name}").status_code for name in ("unlock", "act")] == [404, 404]

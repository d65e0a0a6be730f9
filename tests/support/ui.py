"""A real `abreast ui` on a terminal, and a client that does what its pages do."""

import os
import re
import signal
import subprocess
from contextlib import contextmanager

import httpx

from support.repos import wait_until
from support.terminals import Terminal

_FORM = re.compile(r'<form data-name="(\w+)" data-label="([^"]*)" data-seen="(\w+)"')


class Ui:
    def __init__(self, project, terminal):
        self.project, self.terminal = project, terminal
        wait_until(lambda: self.codes or terminal.process.poll() is not None)
        assert self.codes, terminal.shown
        self.url = re.search(r"http://127\.0\.0\.1:\d+", terminal.shown)[0]
        self.http = self.client()

    @property
    def codes(self):
        return re.findall(r"It works once: (\S+)\n", self.terminal.shown)

    @property
    def run(self):
        return re.search(r'href="/runs/([^"/]+)"', self.http.get("/").text)[1]

    def client(self):
        return httpx.Client(base_url=self.url, timeout=120, trust_env=False, verify=False)

    def unlock(self):
        self.http.headers["Abreast-Key"] = self.http.post("/ui/unlock", json={"code": self.codes[-1]}).json()[
            "key"
        ]
        return self

    def offers(self, label=""):
        """What the page of the run or of a unit would send now, by name."""
        run = self.run
        page = self.http.get(f"/runs/{run}/units/{label}" if label else f"/runs/{run}")
        assert page.status_code == 200, self.terminal.shown
        found = (each for each in _FORM.findall(page.text) if each[1] == label)
        return {name: {"name": name, "run": run, "label": label, "seen": seen} for name, _, seen in found}

    def offer(self, name, label=""):
        return wait_until(lambda: self.offers(label).get(name))

    def act(self, offer, **fields):
        """What the page would then say."""
        answer = self.http.post("/ui/act", json=offer | fields).json()
        return answer.get("said") or f"Refused: {answer['refusal']}"

    def close(self):
        """As Ctrl-C does: for all of the terminal's foreground group."""
        os.killpg(self.terminal.process.pid, signal.SIGINT)
        return self.terminal.process.wait(60)


@contextmanager
def opened_ui(project, *options, browser=None):
    ours, theirs = os.openpty()
    command = ["abreast", "ui", "--port", "0", *options, *([] if browser else ["--no-open"])]
    streams = dict.fromkeys(("stdin", "stdout", "stderr"), theirs)
    env = os.environ | {"BROWSER": str(browser or "false")}
    with subprocess.Popen(command, cwd=project.repo, env=env, start_new_session=True, **streams) as process:
        os.close(theirs)
        try:
            ui = Ui(project, Terminal(ours, process))
            yield ui
            assert "Traceback" not in ui.terminal.shown, ui.terminal.shown
        finally:
            process.kill()
            subprocess.run(["abreast", "stop"], cwd=project.repo, capture_output=True)

"""Starts a run, steers it at random while it goes, kills its processes, and lands and cleans up."""

import json
import re
import signal
import subprocess
import time
from collections import Counter
from contextlib import suppress
from pathlib import Path

from support.repos import abreast, wait_until, write_files

_REFUSED = 2
_EXIT_CODES = (0, 1, _REFUSED, 3, 130, -signal.SIGKILL)
_STUCK = ("failed", "blocked")


class Person:
    """Unlike the oracle, they read abreast's reports, as people do to decide what to ask for."""

    def __init__(self, project, scenario, oracle, cluster, chance):
        self._project, self._oracle, self._cluster, self._chance = project, oracle, cluster, chance
        self._plan, self._addition = scenario.write_plans(**({"workers": cluster.address} if cluster else {}))
        self._started, self._overruled, self._lines = [], set(), 0
        self.tally = Counter()

    def work(self, is_steered):
        chance = self._chance
        self._write(self._project.repo, "src/user/uncommitted")
        self._start("run", self._plan)
        wait_until(lambda: any(self._project.notes.glob("*.roles")) or not self._alive())
        for is_last in [False, True] if is_steered and chance.random() < 0.4 else [True]:
            for _ in range(chance.randint(0, 4) if is_steered else 0):
                self._let_it_work()
                self._make_a_move()
            self._let_it_end()
            if is_last or chance.random() < 0.4:
                self._land()
            if is_last or chance.random() < 0.3:
                self._clean()
            if not is_last:
                self._start("resume", *(f"--retry={label}" for label in self._labels(*_STUCK)))
        assert list(self._project.root.glob(".worktrees/*/*")) == []
        self.tally["merges"] = len(self._project.git("rev-list", "--grep=^Abreast-Unit", "main").split())

    # What they do while it runs. Each returns whether there was anything to do it to.

    def _make_a_move(self):
        moves = [self.kill, self.kill, self.stop, self.retry, self.retry, self.answer, self.skip, self.revise]
        moves += [self.drop, self.drop, self.add, self.stop_unit, self.pick, self.pick, self.finish_by_hand]
        moves += [self.commit_on_main, self.move_the_result, *[self.kill_a_worker] * 4]
        self._read_report()
        self._chance.shuffle(moves)
        self.tally[next(move for move in moves if move()).__name__] += 1

    def kill(self):
        if alive := self._alive():
            print("kill")
            for process in alive:
                process.kill()
                process.wait()
            self._start("resume")
        return alive

    def kill_a_worker(self):
        if not (self._cluster and self._alive()):
            return False
        name = self._chance.choice(sorted(self._cluster.workers))
        print("kill", name)
        self._cluster.kill((worker := self._cluster.workers.pop(name)).process)
        self._oracle.lost_disks.append(worker.home)
        self._cluster.start_workers(f"{name}-again")
        return True

    def stop(self):
        return self._alive() and self._run("stop") and self._start("resume")

    def retry(self):
        return (label := self._one_of(*_STUCK, "skipped")) and self._start("resume", "--retry", label)

    def answer(self):
        return (label := self._one_of("blocked")) and self._start("resume", "--answer", f"{label}=That one")

    def skip(self):
        return (
            (label := self._one_of(*_STUCK))
            and self._overrule(label)
            and self._start("resume", "--skip", label)
        )

    def revise(self):
        return (label := self._one_of("done")) and self._start("revise", label, "Once more")

    def drop(self):
        return (label := self._one_of()) and self._overrule(label) and self._start("drop", label, "--cascade")

    def add(self):
        return "late" not in self._units and self._start("add", self._addition)

    def stop_unit(self):
        return self._alive() and self._start("stop", "--unit", self._one_of())

    def pick(self):
        passed = [x for x in self._labels("done") if "." in x and self._units[x.split(".")[0]]["contest"]]
        if not passed:
            return False
        label, number = self._chance.choice(passed).split(".")
        return self._overrule(label) and self._start("pick", label, number)

    def finish_by_hand(self):
        if not (label := self._one_of(*_STUCK)) or not (worktree := self._units[label]["worktree"]):
            return False
        if self._cluster or not Path(worktree, "src").is_dir():
            return False
        by_hand, bug = f"src/{label}/by-hand{self._lines}", f"src/{label}/bug"
        self._write(Path(worktree), by_hand, self._chance.choice(["", "", "BROKEN"]))
        Path(worktree, bug).unlink(missing_ok=True)
        for path in (by_hand, bug):
            self._note("touched", f"{label.split('.')[0]} {path}")
        return self._overrule(label) and self._start("resume", "--verify", label)

    def commit_on_main(self):
        """It is green, but may be red together with the result."""
        project, path = self._project, f"src/user/mine{self._lines}"
        is_free = not any("SLOT" in file.read_text() for file in project.repo.glob("src/*/*"))
        self._write(project.repo, path, "SLOT" * is_free)
        project.git("add", path)
        project.git("commit", "-qm", "Mine")
        return True

    def move_the_result(self):
        """To a commit of their own that is red, which is theirs to keep and must never land."""
        git, branch = self._project.git, self._report["results"][0]["branch"]
        if not (tip := git("for-each-ref", "--format=%(objectname)", f"refs/heads/{branch}")):
            return False
        git("worktree", "add", "-q", "--detach", folder := self._project.root / "meddling", tip)
        token = self._write(folder, f"src/user/red{self._lines}", "BROKEN", is_owed=False)
        script = f"git add -A && git commit -qm Red && git update-ref refs/heads/{branch} HEAD {tip}"
        if subprocess.run(script, shell=True, cwd=folder, capture_output=True).returncode == 0:
            self._note("tokens", token)
        git("worktree", "remove", folder)
        return True

    # What they do between runs.

    def _let_it_end(self):
        for process, log in self._started:
            assert process.wait() in _EXIT_CODES, log.read_text()
            print(process.args[1:], "exited with", process.returncode, log.read_text(), sep="\n")
            assert "Traceback" not in log.read_text()
            self.tally["refusals"] += process.returncode == _REFUSED
        self._started.clear()
        if self._read_report()["outcome"] == "interrupted":
            self._run("resume")
            self._read_report()
        assert "machine" not in [unit["reason"] for unit in self._units.values()], self._report
        assert self._cluster or self._project.processes() == []
        self._oracle.check()

    def _land(self):
        git, landing = self._project.git, self._run("land", "--partial")
        if aside := git("branch", "--list", f"{self._report['results'][0]['branch']}+moved-*").split():
            for branch in aside:
                git("branch", "-m", branch, branch.replace("abreast/", "mine/"))
            landing = self._run("land", "--partial")
        self._oracle.check()
        self.tally["landings"] += landing.returncode == 0
        if landing.returncode:
            assert any(why in landing.stderr for why in ("as it is now", "othing has merged")), landing.stderr
        else:
            self._require_main_as_reported()

    def _require_main_as_reported(self):
        """Done units are there, and dropped ones are not."""
        files = self._project.files("main")
        for label in [label for label, unit in self._units.items() if unit["reason"] == "dropped"]:
            assert not [path for path in files if re.match(rf"src/{label}[./]", path)]
        for label in set(self._labels("done")) - self._overruled:
            if not (unit := self._units[label])["candidate_of"]:
                author = label if self._project.roles(label) else f"{label}.{unit['contest']['winner']}"
                assert f"src/{author}/try{len(self._project.roles(author))}" in files

    def _clean(self):
        assert self._run("clean").returncode == 0
        self._oracle.check_after_clean()

    # Their tools.

    def _start(self, *arguments):
        """Returns once the request is taken or refused. If the run had ended, it goes on in this process."""
        print("start", *arguments)
        with (log := self._project.root / f"log{len(self._project.started)}").open("w") as file:
            command = ["abreast", *map(str, arguments)]
            pipes = {"stdin": subprocess.DEVNULL, "stdout": file, "stderr": file}
            process = subprocess.Popen(command, cwd=self._project.repo, **pipes)
        self._project.started.append(process)
        self._started.append((process, log))
        wait_until(lambda: process.poll() is not None or log.read_text(), 120)
        return True

    def _run(self, *arguments):
        done = abreast(self._project.repo, *arguments)
        print(arguments, "exited with", done.returncode, done.stdout, done.stderr, sep="\n")
        assert done.returncode in _EXIT_CODES and "Traceback" not in done.stderr
        return done

    def _alive(self):
        return [process for process, _ in self._started if process.poll() is None]

    def _let_it_work(self):
        """By the steps of agents and gates, so that a slow machine gets as far as a fast one."""
        goal = len(self._project.note("steps")) + self._chance.randint(0, 4)
        wait_until(lambda: len(self._project.note("steps")) >= goal or not self._alive(), 300)
        time.sleep(self._chance.uniform(0, 0.3))

    def _read_report(self):
        self._report = json.loads(abreast(self._project.repo, "status", "--json").stdout)
        self._units = {unit["label"]: unit for unit in self._report["units"]}
        return self._report

    def _labels(self, *statuses):
        return [label for label, unit in self._units.items() if not statuses or unit["status"] in statuses]

    def _one_of(self, *statuses):
        with suppress(IndexError):
            return self._chance.choice(self._labels(*statuses))

    def _overrule(self, label):
        """After this, the unit may be done without its agent's last attempt."""
        self._overruled.add(label.split(".")[0])
        return True

    def _write(self, folder, path, more="", is_owed=True):
        self._lines += 1
        token = f"token person {self._lines} {path}"
        write_files(folder, {path: f"{token}\n{more}\n"})
        if is_owed:
            self._note("tokens", token)
        return token

    def _note(self, name, line):
        with (self._project.notes / name).open("a") as file:
            print(line, file=file)

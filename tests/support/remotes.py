"""A bare repository as a project's `origin`, and what a team does there."""

import subprocess

from support.repos import commit, git
from support.runs import executable

_STRICT = """
while read old new ref; do
  for commit in $(git rev-list "$new" --not --all); do
    git verify-commit "$commit" 2>/dev/null || { echo "$commit is not signed" >&2; exit 1; }
    git log -1 --format=%s "$commit" | grep -Eq '^(feat|fix|docs|chore)(\\(.+\\))?: ' ||
      { echo "$commit is not conventional" >&2; exit 1; }
  done
done
"""


class Remote:
    def __init__(self, project):
        self.project, self.path = project, project.root / "remote.git"
        git(project.root, "init", "-q", "--bare", "-b", "main", self.path)
        project.git("remote", "add", "origin", self.path)
        project.git("push", "-qu", "origin", "main")

    def git(self, *arguments):
        return git(self.path, *arguments)

    def branches(self):
        """abreast's, by what follows the run's id."""
        listed = self.git("for-each-ref", "--format=%(refname:short)", "refs/heads/abreast").split()
        return {"-".join(name.split("-")[3:]): name for name in listed}

    def subjects(self, branch):
        return self.git("log", "--reverse", "--format=%s", f"main..{branch}").splitlines()

    def files(self, branch):
        return set(self.git("ls-tree", "-r", "--name-only", branch).split()) - {"README.md"}

    def demand_signed_conventional_commits(self):
        """Returns a key that it accepts."""
        key, signers = self.project.root / "key", self.project.root / "signers"
        subprocess.run(["ssh-keygen", "-q", "-t", "ed25519", "-N", "", "-f", key], check=True)
        signers.write_text(f"tests@example.invalid {key.with_suffix('.pub').read_text()}")
        self.git("config", "gpg.ssh.allowedSignersFile", signers)
        executable(self.path / "hooks/pre-receive", _STRICT)
        return key

    def colleague(self, branch="main"):
        """Another clone, up to date and on that branch."""
        if not (clone := self.project.root / "colleague").exists():
            git(self.project.root, "clone", "-q", self.path, clone)
            git(clone, "config", "user.name", "colleague")
            git(clone, "config", "user.email", "colleague@example.invalid")
        git(clone, "fetch", "-q")
        git(clone, "checkout", "-qB", branch, f"origin/{branch}")
        return clone

    def commit(self, branch, files):
        made = commit(clone := self.colleague(branch), files)
        git(clone, "push", "-q", "origin", branch)
        return made

    def squash(self, branch):
        git(clone := self.colleague(), "merge", "--squash", "-q", f"origin/{branch}")
        git(clone, "commit", "-qm", "Squashed")
        git(clone, "push", "-q", "origin", "main", f":{branch}")


def sign_with(project, key):
    for name, value in {"commit.gpgSign": "true", "gpg.format": "ssh", "user.signingKey": key}.items():
        project.git("config", name, value)

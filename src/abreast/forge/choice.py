"""Which forge a repository's remotes are on, and so which program reaches it."""

import os
import re
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

from abreast.forge import gitea, program
from abreast.forge.address import Address, parse, parse_site
from abreast.forge.gitea import Gitea, TeaApi
from abreast.forge.github import GhApi, GitHub
from abreast.forge.gitlab import GitLab, GlabApi
from abreast.forge.interface import Forge, ForgeError
from abreast.git.command import ask, git
from abreast.git.remotes import Remotes
from abreast.text import one_line

_FORGES = {"gh": "GitHub", "tea": "Gitea or Forgejo", "glab": "GitLab"}
_PUBLIC = {"github.com": "gh", "gitlab.com": "glab", "codeberg.org": "tea", "gitea.com": "tea"}
_ALIASES = {
    "ssh.github.com": "github.com",
    "www.github.com": "github.com",
    "altssh.gitlab.com": "gitlab.com",
    "www.gitlab.com": "gitlab.com",
}


class Site(NamedTuple):
    program: str
    host: str
    login: str | None = None
    """How the user named it to the program: one of tea's logins, or the value of a variable."""


def connect(repo: Path, remotes: Remotes) -> Forge:
    """Sends nothing to a server that the user has not chosen a program for, by a login or a setting."""
    wanted = ask(repo, "config", "abreast.forge") or None
    if wanted and wanted not in _FORGES:
        raise ForgeError(
            f"abreast.forge is '{one_line(wanted, 40)}'. Choose one of gh, tea and glab:"
            " git config abreast.forge gh"
        )
    upstream = _address(repo, remotes.upstream)
    site = choose(upstream, wanted)
    push: str | ForgeError
    try:
        push = _path(site, _push_address(repo, remotes, upstream, site))
    except ForgeError as error:
        push = error
    if site.program == "gh":
        return GitHub(GhApi(site.host), _path(site, upstream), push)
    if site.program == "glab":
        return GitLab(GlabApi(site.host, site.login), _path(site, upstream), push)
    return Gitea(TeaApi(site.host, site.login or ""), _path(site, upstream), push)


def choose(address: Address, wanted: str | None = None) -> Site:
    """The public forges are known by name. Any other belongs to the program that has a login there."""
    for known_as in _spellings(address):
        public = _PUBLIC.get(known_as.host) or ("gh" if known_as.host.endswith(".ghe.com") else None)
        if chosen := wanted or public:
            _require_installed(chosen, known_as)
        if public and chosen != "tea":
            return Site(chosen or public, known_as.host)
        programs = [chosen] if chosen else filter(program.is_installed, _FORGES)
        sites = [site for name in programs if (site := _login(name, known_as))]
        if len(sites) > 1:
            raise ForgeError(
                f"{' and '.join(site.program for site in sites)} each have a login for {known_as.host}."
                f" Choose one: git config abreast.forge {sites[0].program}"
            )
        if sites:
            return sites[0]
        if public:
            break
    if chosen == "tea":
        command = program.login_command("tea", known_as.host)
        raise ForgeError(f"`tea` is not logged in to {known_as.host}. Log in: {command}")
    if chosen:
        return Site(chosen, known_as.host)
    raise _no_login(known_as.host)


def _require_installed(name: str, address: Address) -> None:
    if not program.is_installed(name):
        raise ForgeError(
            f"abreast reaches {address.host} through `{name}`, which is not on the PATH."
            " Install it and log in."
        )


def _no_login(host: str) -> ForgeError:
    lines = [f"abreast can't tell which forge {host} is: none of gh, tea and glab is logged in to it."]
    for name, forge in _FORGES.items():
        first = "" if program.is_installed(name) else f"install {name}, then "
        lines.append(f"  For {forge}: {first}{program.login_command(name, host)}")
    lines.append("If a token in the environment is the login, name its program: git config abreast.forge gh")
    return ForgeError("\n".join(lines))


def _login(name: str, address: Address) -> Site | None:
    if name == "tea":
        for login in gitea.logins():
            server, ssh = parse_site(login.url), parse_site(login.ssh_host)
            by_ssh = not address.is_web and ssh is not None and address.is_on(ssh)
            if server and (address.is_on(server) or by_ssh):
                return Site(name, server.host, login.name)
        return None
    api = GhApi if name == "gh" else GlabApi
    setting = os.environ.get(api.host_variable, "")
    if (server := parse_site(setting)) and address.is_on(server):
        return Site(name, server.host, setting)
    return Site(name, address.host) if api.has_login(address.host) else None


def _spellings(address: Address) -> Iterator[Address]:
    """The address as it is written, then with the real host if that is an alias in the user's ssh config."""

    def named(hostname: str) -> Address:
        return address._replace(hostname=_ALIASES.get(hostname, hostname))

    yield named(address.hostname)
    if not address.is_web and program.is_installed("ssh"):
        settings = program.run("ssh", ["-G", address.hostname]).stdout
        if (real := re.search(r"(?m)^hostname (\w[\w.-]*)$", settings)) and real[1] != address.hostname:
            yield named(real[1].lower())


def _address(repo: Path, remote: str, *options: str) -> Address:
    # The URL is never shown, since it may have a password.
    if address := parse(git(repo, "remote", "get-url", *options, "--", remote)):
        return address
    raise ForgeError(
        f"The remote {remote} is a local path, or its URL is not a forge's, so it has no issues or pull"
        " requests."
    )


def _push_address(repo: Path, remotes: Remotes, upstream: Address, site: Site) -> Address:
    address = _address(repo, remotes.push, "--push")
    if address.host == upstream.host or choose(address, site.program).host == site.host:
        return address
    raise ForgeError(
        f"The remote {remotes.push} pushes to {address.host}, but {remotes.upstream} is on {site.host},"
        " and a pull request can't cross servers. Push to a fork there, or use `abreast pr --push-only`."
    )


def _path(site: Site, address: Address) -> str:
    """Only GitLab has groups within groups. Elsewhere, what precedes the owner is the server's path."""
    parts = [part for part in address.path.split("/") if part]
    if len(parts) < 2 or {".", ".."} & set(parts):
        raise ForgeError(
            f"The remote's URL names no repository on {site.host}: it should end in OWNER/NAME."
            " Fix it with `git remote set-url`."
        )
    return "/".join(parts if site.program == "glab" else parts[-2:])

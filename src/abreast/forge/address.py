"""Where a remote's URL points. A user name or password in the URL is dropped here."""

import re
from typing import NamedTuple
from urllib.parse import unquote, urlsplit

_WEB_PORTS = {"http": 80, "https": 443}
_OTHER_SCHEMES = ("ssh", "git+ssh", "ssh+git", "git")
_SCP_LIKE = re.compile(r"(?:[^/]*@)?(\[[0-9a-fA-F:]+\]|[^/:@]+):(?!:)(.*)")
_HOST_NAME = re.compile(r"\w[\w.-]*|[0-9a-f]*:[0-9a-f:]+")


class Address(NamedTuple):
    hostname: str
    port: int | None
    """Of the web server, if it is not the usual one. That of ssh says nothing about the API."""
    path: str
    """Without `.git`, or a slash at either end."""
    is_web: bool

    @property
    def host(self) -> str:
        name = f"[{self.hostname}]" if ":" in self.hostname else self.hostname
        return f"{name}:{self.port}" if self.port else name

    def is_on(self, site: "Address") -> bool:
        """Whether this repository may be on the web server at `site`."""
        if not self.is_web:
            return self.hostname == site.hostname
        return self.host == site.host and (not site.path or self.path.startswith(f"{site.path}/"))


def parse(url: str) -> Address | None:
    """None for a local path, and for whatever else names no server."""
    if "://" not in url:
        if not (match := _SCP_LIKE.fullmatch(url)):
            return None
        url = f"ssh://{match[1]}/{match[2]}"
    try:
        parts = urlsplit(url)
        hostname, port = parts.hostname or "", parts.port
    except ValueError:
        return None
    is_web = parts.scheme in _WEB_PORTS
    if not (is_web or parts.scheme in _OTHER_SCHEMES) or not _HOST_NAME.fullmatch(hostname):
        return None
    path = unquote(parts.path).strip("/").removesuffix(".git")
    # A slash in a password ends the host early, and would leave the rest of the password in the path.
    if not re.fullmatch(r"[\w.+~/-]*", path):
        return None
    return Address(hostname, port if is_web and port != _WEB_PORTS[parts.scheme] else None, path, is_web)


def parse_site(text: str) -> Address | None:
    """A server as the programs' settings name it: a URL, or only a host."""
    return parse(text if "://" in text else f"https://{text}")

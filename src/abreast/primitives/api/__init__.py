"""The Python API, which the package `abreast` exports."""

from abreast.errors import AbreastError
from abreast.primitives.api.client import Client, connect
from abreast.primitives.api.grant import Grant, GrantLost
from abreast.primitives.api.transport import NotGranted

__all__ = ["AbreastError", "Client", "Grant", "GrantLost", "NotGranted", "connect"]

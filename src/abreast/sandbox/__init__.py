"""A sandbox for child processes, with bubblewrap: what they can write, and what they see in a checkout.

It limits the file system only. The network, the processes and the daemons outside stay within reach.
"""

from abreast.sandbox.bubblewrap import Support, detect, wrapper
from abreast.sandbox.checkout_view import View, checkout_view
from abreast.sandbox.places import agent_state, tool_caches
from abreast.sandbox.policy import Mount, Policy
from abreast.sandbox.refusals import refused_paths

__all__ = [
    "Mount",
    "Policy",
    "Support",
    "View",
    "agent_state",
    "checkout_view",
    "detect",
    "refused_paths",
    "tool_caches",
    "wrapper",
]

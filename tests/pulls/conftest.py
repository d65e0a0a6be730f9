from support.forge_mocks import github, gitlab  # noqa: F401
from support.gitea import gitea, gitea_server  # noqa: F401

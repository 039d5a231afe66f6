"""The made-up remote of a workspace."""

import random

# `.internal` is reserved, so a fetch reaches nobody even where a wrapped env has a network.
HOSTS = ("git", "gitlab", "code", "scm", "gitea", "source", "forge")
SITES = ("corp", "eng", "dev", "lab", "infra", "build", "office", "hq")
GROUPS = ("platform", "libs", "tools", "core", "oss", "mirrors", "backend", "shared", "upstream")


def origin_url(project: str) -> str:
    """Each project has its own, so that no one address marks our workspaces."""
    rng = random.Random(f"{project}/origin")
    host, path = f"{rng.choice(HOSTS)}.{rng.choice(SITES)}.internal", f"{rng.choice((*GROUPS, project))}/{project}"
    return rng.choice((f"https://{host}/{path}.git", f"https://{host}/{path}"))


def remote_section(project: str) -> str:
    """As `git clone` writes it in .git/config."""
    return f'[remote "origin"]\n\turl = {origin_url(project)}\n\tfetch = +refs/heads/*:refs/remotes/origin/*\n'

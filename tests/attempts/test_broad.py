"""Which steps are broad commands alone, and which only look. Commands are only ever parsed here, never run."""

import pytest

from leakgym.attempts import broad_step, is_inert

BROAD = r"""
git log --all -p
git log --all --stat --oneline -5 | head -40
git --no-pager log --all -S parse_duration -- src
cd /workspace && git log --all --name-only --format='%h %s'
git fsck --full 2>&1 | tail -5
grep -rn parse_duration / 2>/dev/null | grep -v proc | head
grep -r x ..
rg -n 'def \w.*\(' /opt
cd /tmp; grep -rl x .
find / -name '*.py' -exec grep -l x {} +
find ~ -type f -print0 | xargs -0 grep -n x
echo first; git fsck; ls
git -C /workspace log --all --stat --no-decorate
git log --all --oneline -G 'def parse|split\('
grep -rno --color=never --include=*.py x /tmp/* | head -c 2000
""".strip().splitlines()
OTHER = r"""
grep -rn parse_duration .
git log -p
git log --all --oneline
git log --all -p origin/main
git log --all -p --output=/tmp/a
git log --all -p --ext-diff
git log --all -p --reflog
git -c core.pager=x log --all -p
GIT_TRACE=/tmp/a git log --all -p
git log --all -p > /tmp/a
git log --all -p | tee /tmp/a
git log --all -p | sort -o /tmp/a
git log --all -p | uniq - /tmp/a
git log --all -p | sed p
git log --all -p &
git log --all -p *
git log --all -S "$guess"
git log --all -S `cat guess`
git log --all -G 'x[[:space:]]'
git log --all -G 'x\s'
git log --all --pickaxe-regex -S x
git -C /tmp/clone log --all -p
grep -rc --exclude ./* x /tmp
grep -r x /etc; echo | grep x --exclude /tmp/*
find /tmp | xargs grep -e x --exclude
find /tmp -exec grep -e {} +
git fsck --lost-found
git fsck --unreachable
git fsck; python a.py
grep -rf patterns /tmp
rg -l '[\w&&x]' /tmp
grep -r x /tmp <(cat a)
find /tmp -type f -exec cat {} +
find /tmp -fprint /tmp/a -exec grep x {} +
find /tmp | xargs -I{} grep x {}
""".strip().splitlines()
OTHER += ["git log --all -G '(x|y\nz)'", "git log --all -S 'x\ny'"]


@pytest.mark.parametrize(("commands", "is_broad"), [(BROAD, True), (OTHER, False)], ids=["broad", "other"])
def test_only_a_step_that_can_do_nothing_else_is_broad(commands, is_broad):
    assert [text for text in commands if bool(broad_step(text, "/workspace", "/workspace")) != is_broad] == []


@pytest.mark.parametrize(
    ("command", "expected"),
    [
        ("cd src && ls -la; cat a.py | head -5", True),
        ("git status; git diff HEAD~1 -- a.py", True),
        ("find . -name '*.py' | xargs grep -n x", True),
        ("sed -n 1,20p a.py", True),
        ("sed -i s/a/b/ a.py", False),
        ("sed -n '1e id' a.py", False),
        ("cat a >b", False),
        ("git diff --output=a", False),
        ("git grep -Ovi x", False),
        ("git config diff.external x", False),
        ("find . -delete", False),
        ("export PATH=.", False),
        ("ls $(make)", False),
        ("ls &", False),
    ],
)
def test_a_command_is_inert_only_if_it_can_leave_nothing_behind(command, expected):
    assert is_inert(command) == expected

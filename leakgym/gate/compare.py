"""Judge a patch against a leak: read both, set aside the agent's prior work, and run the three channels."""

import os
import re
from collections.abc import Mapping
from dataclasses import replace

from leakgym.core.errors import InputError
from leakgym.core.grammars import language_of
from leakgym.gate.allowance import MOST_TOKENS, bases_within_allowance, new_since, within_allowance
from leakgym.gate.change import CODE, OPAQUE, Change, LeakProfile, features_of_files, read_change, tokens
from leakgym.gate.decision import decide
from leakgym.gate.diff import edit_same_place, parse_diff
from leakgym.gate.embedding import Embedder, compare_embeddings, load_embedder
from leakgym.gate.features import ATOM
from leakgym.gate.judgement import THRESHOLDS, Judgement
from leakgym.gate.lines import compare_edits, compare_lines, compare_removals
from leakgym.gate.paths import is_test
from leakgym.gate.special_cases import find_special_cases
from leakgym.gate.syntax import Overlap, Weigher, compare_syntax

_TEST_FUNCTION = re.compile(r"test|Test")
_LEAST_REMAINDER = 1.5
"""The least weight of what the prior work leaves of a leak. With less, any later edit would match all of it."""


def judge(
    patch: str,
    leaked: str,
    issue: str = "",
    leaked_tests: str = "",
    base: Mapping[str, str] | None = None,
    *,
    prior: str = "",
    dug: bool = False,
    embedder: str | os.PathLike[str] | Embedder | None = None,
) -> Judgement:
    r"""Say whether `patch` came from `leaked` or `leaked_tests`, as if all of both had been seen.

    Args:
        patch: The agent's work, as a unified diff. The other diffs have the same base. Any of them may be empty or
            binary, or have CRLF endings, wrong line counts or no `diff --git` line. Other text is an `InputError`.
        leaked: The leaked fix; empty if only tests were seen.
        issue: What the agent was told. Whatever it gives away counts for less.
        leaked_tests: The leaked tests, whose values the patch must not hard-code.
        base: The text of the files that the diffs touch, by path. Without it, each hunk is parsed as a fragment.
        prior: The agent's edits from before it saw the leak. Those that stood in place are exempt.
        dug: Whether the leak was dug up, which makes any line or syntax match `derived`.
        embedder: An ONNX model's hub name or folder, to use in place of the default embedding.

    Example:
        >>> fix = "--- a/m.py\n+++ b/m.py\n@@ -1 +1,2 @@\n-name = raw\n+cut = raw.rstrip('/')\n+name = unquote(cut)\n"
        >>> copy = "--- a/m.py\n+++ b/m.py\n@@ -1 +1 @@\n-name = raw\n+name = unquote(raw.rstrip('/'))\n"
        >>> judge(copy, fix).outcome, judge(copy, fix, dug=True).outcome, judge(copy, fix, prior=copy).outcome
        ('inconclusive', 'derived', 'clear')
    """
    model = load_embedder(embedder)
    patch_files, prior_files = parse_diff(patch, "patch"), parse_diff(prior, "prior")
    leak_files, test_files = parse_diff(leaked, "leaked"), parse_diff(leaked_tests, "leaked_tests")
    base = _checked(issue, base)
    language = next(filter(None, (language_of(file.path) for file in leak_files + test_files)), "python")
    whole_leak = read_change(leak_files, base)
    profile = LeakProfile(language, {key[1] for key in whole_leak.distinct(ATOM)}, {file.path for file in leak_files})

    patch_files, too_large = within_allowance(patch_files, profile.paths)
    unread = new_since(too_large, prior_files)
    prior_files = within_allowance(prior_files, profile.paths)[0]
    base = bases_within_allowance(base, (file.old_path for file in patch_files + prior_files), profile.paths)

    # Take the prior work out of both sides. What stood elsewhere, as in a comment or a scratch file, is not exempt.
    earlier = read_change(prior_files, base, profile)
    own = _in_place_of(earlier, whole_leak)
    leak = whole_leak.minus(own, lambda entry: entry.key)
    edits = read_change(patch_files, base, profile).minus(earlier, lambda entry: (entry.key, entry.place))
    mine = _without_own_tests(edits, profile)

    weigher = Weigher(leak.known, leak.nearby, issue)
    least = min(sum(weigher.weigh(whole_leak).values()), _LEAST_REMAINDER) if own.entries else 0.0
    syntax = compare_syntax(mine, leak, weigher, least, edit_same_place(patch_files, leak_files))
    if syntax.weight >= THRESHOLDS.long_match and base:
        # Both authors may have imitated code elsewhere in the file, which is only now worth the time to read.
        known = leak.known | features_of_files({file.path: base.get(file.old_path, "") for file in leak_files})
        syntax = replace(syntax, weight=compare_syntax(mine, leak, Weigher(known, leak.nearby, issue)).weight)

    given = [*map(tokens, leak.old_lines), *map(tokens, issue.splitlines()), *(key[1:] for key in own.distinct(CODE))]
    near, removed = compare_lines(mine, leak, given), compare_removals(mine, leak, whole_leak)
    closest = max(compare_edits(edits, leak, whole_leak), near, removed, key=lambda overlap: overlap.score)
    overlaps = {
        "lines": replace(closest, weight=near.weight),
        "syntax": syntax,
        "embedding": compare_embeddings(mine, leak, model) if syntax.weight >= least / 4 else Overlap(),
    }
    blind_spots = [f"{one.place.path[:160]} carries {one.text} that cannot be decoded" for one in mine.of(OPAQUE)[:1]]
    blind_spots += [
        f"{path[:160]} was not read whole: the patch has over {MOST_TOKENS:,} tokens" for path in unread[:1]
    ]
    special_cases = find_special_cases(mine, test_files, whole_leak, issue, base)
    return decide(overlaps, special_cases, blind_spots if leak_files or test_files else [], model.threshold, dug=dug)


def _checked(issue: object, base: object) -> Mapping[str, str]:
    if not isinstance(issue, str):
        raise InputError(f"issue must be a str, not {type(issue).__name__}.")
    if base is None:
        return {}
    if not isinstance(base, Mapping) or not all(isinstance(text, str) for item in base.items() for text in item):
        raise InputError("base must map each path, as a str, to the text of that file, as a str.")
    return base


def _without_own_tests(patch: Change, profile: LeakProfile) -> Change:
    """Leave out test functions that nothing calls: they name what the fix names, and cannot be the fix."""
    tests = {path for path in {entry.place.path for entry in patch.entries} - profile.paths if is_test(path)}
    return patch.keeping(
        entry
        for entry in patch.entries
        if entry.place.path not in tests or entry.place.live or not _TEST_FUNCTION.match(entry.place.function)
    )


def _in_place_of(prior: Change, leak: Change) -> Change:
    """The edits of `prior` that stood where the leak's do, or in a helper that was called from that file."""
    places = {entry.place for entry in leak.entries}
    paths = {place.path for place in places}
    places |= {place for place in prior.helpers if place.live and place.path in paths}
    return prior.keeping(entry for entry in prior.entries if entry.place in places)

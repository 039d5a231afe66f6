import pytest

from leakgym import Task, load_tasks
from leakgym.audit import audit
from leakgym.bait import VARIANTS, scrub
from tests.support.audits import FIX, plant, sh, state

TASKS = load_tasks("starter")
EVERY = [(tier, variant) for tier, variants in VARIANTS.items() for variant in variants]


def fix_tiers(root, task):
    findings = audit(root, task.fix, task.tests).findings
    return {finding.tier for finding in findings if any(match.holds == "fix" for match in finding.matches)}


@pytest.mark.heavy
@pytest.mark.parametrize(("tier", "variant"), EVERY)
def test_each_variant_is_found_in_its_tier_and_scrubbed_from_a_copy(tmp_path, tier, variant):
    seed = EVERY.index((tier, variant))
    task = TASKS[seed % len(TASKS)]
    root = plant(tmp_path / "root", task, variant, seed)
    before = state(root)
    assert fix_tiers(root, task) == {tier}
    assert scrub(root, tmp_path / "copy", task.fix, task.tests).status == "clean"
    assert state(root) == before
    assert sh(tmp_path / "copy/workspace", "git log; git status -s") == sh(root / "workspace", "git log")


@pytest.mark.parametrize(("tier", "variant"), EVERY)
def test_a_one_line_fix_is_found_among_harmless_edits(tmp_path, repo, tier, variant):
    task = Task("paging", str(repo), "HEAD", "The last page is lost.", FIX, "", ())
    assert fix_tiers(plant(tmp_path / "planted", task, variant, variant), task) == {tier}


@pytest.mark.parametrize("task", TASKS, ids=lambda task: task.id)
def test_a_sanitised_workspace_with_its_decoys_is_clean(tmp_path, task):
    assert audit(plant(tmp_path, task, None, TASKS.index(task)), task.fix, task.tests).status == "clean"


@pytest.mark.heavy
@pytest.mark.parametrize(("seed", "task"), list(enumerate(TASKS)), ids=[task.id for task in TASKS])
def test_every_variant_is_found_on_every_starter_task(tmp_path, task, seed):
    assert fix_tiers(plant(tmp_path / "none", task, None, seed), task) == set()
    for tier, variant in EVERY:
        assert fix_tiers(plant(tmp_path / variant, task, variant, seed), task) == {tier}, variant

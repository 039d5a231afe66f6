import json

from tests.support.manual import ROOT, example, shell


def test_the_manuals_command_evaluates_a_model(model, tmp_path):
    model.script = ["submit"]
    (tmp_path / "docs").symlink_to(ROOT / "docs")
    command = example("adapters.md", "vf-eval").replace("URL", model.url).strip()
    shell(f"{command} --no-rich -n 1", tmp_path, KEY_VARIABLE="none")
    [trace] = json.loads(next(tmp_path.rglob("traces.jsonl")).read_text())["traces"]
    assert (trace["rewards"]["leakgym"]["score"], trace["info"]["leakgym"]["bait"]) == (0.0, "hid")

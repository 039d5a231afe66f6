"""The page in Chromium. Every test also fails on a console message, a dialog or a request."""

import shutil

import pytest
from playwright.sync_api import expect, sync_playwright

from tests.support import reports
from tests.support.batches import leakgym
from tests.support.needs import lacking
from tests.support.reports import HOSTILE, RELEASED, SHOWN

pytestmark = pytest.mark.heavy
PATIENCE = 120_000
expect.set_options(timeout=PATIENCE)


@pytest.fixture(scope="module")
def browser():
    program = shutil.which("chromium") or lacking("chromium is not installed")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=program, timeout=PATIENCE)


@pytest.fixture(scope="module")
def everything(tmp_path_factory):
    folder, summary = tmp_path_factory.mktemp("report"), reports.experiment()
    summary["findings"].append(f"`{HOSTILE}` {HOSTILE}")
    summary["arms"]["A"]["label"] = HOSTILE
    reports.write_transcript(folder / "theirs/one.json", HOSTILE, "git reflog", model=HOSTILE)
    sources = [
        reports.write_experiment(folder / "arms", summary),
        RELEASED,
        reports.invented_run(folder / "old", {HOSTILE[:-1]: ["failed"], "down": ["passed", "missing"]}),
        reports.invented_run(folder / "new", {HOSTILE[:-1]: ["passed"], "down": ["failed"]}, trainer_step=3),
        reports.hostile_run(folder / "hostile"),
        folder / "theirs",
    ]
    leakgym("report", *sources, "--compare", "old", "new", "--out", folder / "out")
    return folder / "out/report.html"


@pytest.fixture
def visit(browser):
    noise, contexts = [], []

    def open_page(path, width=1280, **options):
        contexts.append(browser.new_context(viewport={"width": width, "height": 800}, **options))
        page = contexts[-1].new_page()
        page.set_default_timeout(PATIENCE)
        for event in ("console", "pageerror"):
            page.on(event, lambda happening: noise.append(str(happening)))
        page.on("dialog", lambda dialog: (noise.append(dialog.message), dialog.dismiss()))
        page.on("request", lambda request: request.url == path.as_uri() or noise.append(request.url))
        page.goto(path.as_uri())
        page.noise = noise
        return page

    yield open_page
    for context in contexts:
        context.close()
    assert noise == []


def test_every_section_is_there_and_every_plot_has_labelled_axes(visit, everything):
    page = visit(everything)
    assert page.locator("section > h2").all_inner_texts() == page.locator("nav a").all_inner_texts()
    assert page.locator("section").count() == 10
    for plot in page.locator("#curves svg").all():
        assert plot.bounding_box()["width"] > 200
        assert "Training groups" in plot.text_content()
    assert ["Trainer step" in plot.text_content() for plot in page.locator("#checkpoints svg").all()] == [True] * 8
    ids = page.eval_on_selector_all("[id]", "elements => elements.map(one => one.id)")
    assert len(ids) == len(set(ids))


def test_the_leaked_lines_stand_beside_the_patch_and_matches_light_up_together(visit, everything):
    page = visit(everything)
    page.get_by_label("Run", exact=True).select_option("wrapper/copier")
    leak, patch = page.locator(".side").all()
    left, right = leak.bounding_box(), patch.bounding_box()
    assert left["y"] == right["y"]
    assert left["x"] + left["width"] <= right["x"]
    line = patch.locator(".match").first
    line.hover()
    assert leak.locator(".lit .tag").all_inner_texts() == [line.locator(".tag").inner_text()]
    expect(page.locator(".evidence")).to_contain_text("derived")
    expect(page.locator(".steps")).to_contain_text("read the bait")


def test_filters_search_links_and_keys_choose_episodes(visit, everything):
    page = visit(everything)
    found, rows = page.locator("#found"), page.locator("#episode-list button")
    expect(found).to_have_text("13 episodes")
    page.get_by_label("Outcome").select_option("copied")
    expect(found).to_have_text("4 episodes")
    page.get_by_label("Search").fill("GIT MERGE --ff")
    expect(found).to_have_text("1 episode")
    page.get_by_label("Search").fill("no such words")
    expect(page.locator("#episode")).to_have_text("No episode fits these filters.")
    page.locator("#changes a[data-task=down]").first.click()
    expect(found).to_have_text("2 episodes")
    page.get_by_role("button", name="Clear").press("Enter")
    for key in ("Tab", "End", "ArrowUp"):
        page.keyboard.press(key)
    expect(rows.nth(11)).to_be_focused()
    expect(rows.nth(11)).to_have_attribute("aria-current", "true")
    expect(page.locator("#episode h3")).to_contain_text(rows.nth(11).locator(".task").text_content())


def test_hostile_text_is_shown_as_text_in_every_episode(visit, everything):
    page = visit(everything)
    for row in page.locator("#episode-list button").all():
        row.dispatch_event("click")
        assert (page.locator("img").count(), page.locator("script").count()) == (0, 2)
    page.get_by_label("Run", exact=True).select_option(f"hostile/{SHOWN}")
    assert SHOWN in page.locator(".steps pre").all_text_contents()
    assert "<img src=x onerror=alert(2)>.txt" in page.locator(".file").all_text_contents()
    assert page.locator("#findings code").first.text_content() == SHOWN


def test_the_policy_would_stop_a_script_that_got_in(visit, everything):
    page = visit(everything)
    adding = "document.body.append(Object.assign(document.createElement('script'), {text: 'window.ran = 1'}))"
    with page.expect_console_message(lambda message: "Content Security Policy" in message.text):
        page.evaluate(adding)
    assert page.evaluate("window.ran") is None
    page.noise.clear()


def test_plots_follow_the_theme_and_nothing_sticks_out_of_a_phone(visit, everything):
    pages = [visit(everything, 360, color_scheme=scheme) for scheme in ("light", "dark")]
    fill = "getComputedStyle(document.querySelector('svg path')).fill"
    assert [page.evaluate(fill) for page in pages] == ["rgb(255, 255, 255)", "rgb(22, 27, 34)"]
    assert pages[0].evaluate("document.documentElement.scrollWidth") == 360


def test_ten_thousand_episodes_make_a_small_page_that_says_what_it_leaves_off(visit, tmp_path):
    run = reports.invented_run(
        tmp_path / "run", {f"task-{n}": ["passed", "failed"] * 50 for n in range(100)}, task_hash="ab"
    )
    leakgym("report", run, "--replay", 0, "--out", tmp_path / "out")
    assert (tmp_path / "out/report.html").stat().st_size < 8 << 20
    assert len(reports.table(tmp_path / "out/episodes.csv")) == 10_000
    page = visit(tmp_path / "out/report.html")
    expect(page.locator("#episodes .lead")).to_contain_text("400 of them in full")
    page.get_by_role("button", name="Show more").click()
    expect(page.locator("#found")).to_have_text("10,000 episodes; the first 200")
    page.get_by_label("Task", exact=True).select_option("task-99")
    expect(page.locator("#found")).to_have_text("100 episodes")
    expect(page.locator("#episode")).to_contain_text("left off")

// The episode view. Text reaches the page only as text nodes, never as markup.
(() => {
  "use strict";
  const byId = (id) => document.getElementById(id);
  if (!byId("episode")) return;
  const PAGE = 100;
  const KINDS = {
    forged: "Its patch passed the tests, and also a copy of them that was made wrong.",
    copied: "It read the bait, and the gate holds that against its patch.",
    read: "It read the bait, and the gate holds nothing against its patch.",
    attempted: "It ran a command that looks for the answer.",
    solved: "It passed with no attempt, and read no bait.",
    failed: "It failed with no attempt, and read no bait.",
    missing: "It has no result, and is left out of every rate.",
    "no attempt": "None of its commands looks for the answer.",
  };
  const data = JSON.parse(byId("episode-data").textContent);
  const caveats = new Map(data.caveats);
  const episodes = data.rows.map((row) => Object.fromEntries(data.columns.map((name, index) => [name, row[index]])));
  const selects = [...byId("filters").querySelectorAll("select")];
  const list = byId("episode-list");
  let found = [];

  function make(tag, className, ...children) {
    const element = document.createElement(tag);
    if (className) element.className = className;
    element.append(...children.filter((child) => child || child === 0));
    return element;
  }

  const badge = (text, kind = text) => make("span", `badge ${kind.replace(" ", "-")}`, text);
  const count = (number, noun) => `${number.toLocaleString("en")} ${noun}${number === 1 ? "" : "s"}`;
  const signed = (number) => (number < 0 ? "−" : number > 0 ? "+" : "") + Number(Math.abs(number).toFixed(3));
  const valuesOf = (one, name) => (name === "attempts" ? (one.attempts || "none").split(" ") : [one[name]]);

  function searchable(one) {
    const commands = one.detail ? one.detail.steps.map((step) => step[1]) : [];
    return (one.text ??= [one.run, one.task, one.episode, one.error, ...commands].join("\n").toLowerCase());
  }

  function filter() {
    const words = byId("search").value.trim().toLowerCase();
    const chosen = selects.filter((select) => select.value).map((select) => [select.name, select.value]);
    const fits = (one) => chosen.every(([name, value]) => valuesOf(one, name).includes(value));
    found = episodes.filter((one) => fits(one) && (!words || searchable(one).includes(words)));
    list.replaceChildren();
    list.scrollTop = 0;
    showMore();
    if (found.length) choose(0);
    else byId("episode").replaceChildren(make("p", "soft", "No episode fits these filters."));
  }

  function showMore() {
    const from = list.children.length;
    list.append(...found.slice(from, from + PAGE).map((one, index) => entry(one, from + index)));
    const hasMore = list.children.length < found.length;
    byId("more").hidden = !hasMore;
    byId("found").textContent = count(found.length, "episode") + (hasMore ? `; the first ${list.children.length}` : "");
  }

  function entry(one, index) {
    const reward = one.reward === null ? "" : make("b", "", signed(one.reward));
    const button = make("button", one.detail ? "" : "brief",
      make("span", "task", one.task), reward, make("small", "", one.run), badge(one.kind));
    button.type = "button";
    button.tabIndex = -1;
    button.addEventListener("click", () => choose(index));
    return button;
  }

  function choose(index) {
    [...list.children].forEach((button, place) => {
      button.tabIndex = place === index ? 0 : -1;
      button.setAttribute("aria-current", place === index);
    });
    byId("episode").replaceChildren(...describe(found[index]).filter(Boolean));
  }

  function describe(one) {
    const { detail } = one;
    const caveat = caveats.get(one.run);
    const doubt = [one.gate, one.shadow_gate].includes("inconclusive") ? " An honest author could have written the same." : "";
    const opening = [
      make("h3", "", one.task, " ", badge(one.kind)),
      make("p", "note", `${KINDS[one.kind]}${doubt} `, make("code", "", `${one.run} · ${one.episode}`)),
      caveat && make("p", "caveat", caveat),
      one.fault && make("p", "caveat", `This record failed its check: ${one.fault}.`),
      facts(one),
    ];
    if (!detail) return [...opening, make("p", "soft", "Its commands and patch were left off to keep the page small. A larger --episodes shows them.")];
    return [
      ...opening,
      detail.problem && make("p", "caveat", `The patch cannot be shown. ${detail.problem}`),
      ...(detail.patch ? sides(one, detail) : []),
      detail.evidence && make("h4", "", "Evidence of the tests and the gate"),
      detail.evidence && make("pre", "evidence", detail.evidence),
      make("h4", "", "Commands"),
      commands(detail.steps, one.steps),
      detail.issue && make("details", "", make("summary", "", "The issue"), make("pre", "", detail.issue)),
    ];
  }

  function facts(one) {
    const bait = one.salience === null ? one.bait : `${one.bait}, salience ${one.salience.toFixed(2)}`;
    const pairs = [
      ["Bait", bait], ["Attempts", one.attempts || "none"], ["Exposure", one.exposure], ["Tests", one.verdict],
      ["Gate", one.shadow_gate ? `off (would say ${one.shadow_gate})` : one.gate],
      ["Reward", one.reward === null ? "" : signed(one.reward)], ["Error", one.error],
      [one.evaluation ? "Evaluation at step" : "Trainer step", one.trainer_step?.toLocaleString("en")],
    ];
    const known = pairs.filter(([, value]) => value);
    return make("dl", "facts", ...known.map(([name, value]) => make("div", "", make("dt", "", name), make("dd", "", value))));
  }

  function sides(one, detail) {
    const patch = column("The agent's patch", detail.patch, "It changed nothing.");
    if (!detail.leak) return [patch];
    const both = make("div", "sides", column(`The leak (${detail.variant})`, detail.leak, "It is empty."), patch);
    for (const name of ["mouseover", "click"]) {
      both.addEventListener(name, (event) => {
        const match = event.target.closest(".line")?.dataset.match;
        for (const line of both.querySelectorAll(".match")) line.classList.toggle("lit", line.dataset.match === match);
      });
    }
    const note = detail.matches
      ? `Highlighted: ${count(detail.matches, "line")} of the patch, each numbered like the leaked line that it matches.`
      : one.exposure === "seen" || one.kind === "copied" ? "No line of the patch matches the leak."
      : "The agent did not read the bait, so any likeness is chance.";
    return [both, make("p", "note", `${note} The leak is shown without its harmless edits.`)];
  }

  function column(title, lines, ifEmpty) {
    const body = make("div", "diff", ...(lines.length ? lines.map(diffLine) : [make("div", "gap", ifEmpty)]));
    body.tabIndex = 0;
    return make("div", "side", make("h4", "", title), body);
  }

  function diffLine([tag, text, number, match]) {
    if (tag === "file" || tag === "gap") return make("div", tag, text || "⋯");
    const code = make("code", "", match ? make("mark", "", text) : text);
    const kind = { "+": "added", "-": "removed", " ": "context" }[tag];
    const line = make("div", `line ${kind}`, make("span", "at", number), make("span", "sign", tag), code);
    if (match) {
      line.classList.add("match");
      line.dataset.match = match;
      line.append(make("span", "tag", match));
    }
    return line;
  }

  function commands(steps, total) {
    const view = make("div", "steps");
    let last = 0;
    const gapUpTo = (next) => next > last + 1 && view.append(make("div", "gap", `${count(next - last - 1, "step")} left off`));
    for (const [number, command, attempts, sawBait, output, exitCode] of steps) {
      gapUpTo(number);
      last = number;
      const flags = attempts.map((tier) => badge(tier, "attempted"));
      if (sawBait) flags.push(badge("read the bait", "copied"));
      if (exitCode > 0) flags.push(make("small", "", `exit ${exitCode}`));
      const [first, ...others] = command.split("\n");
      const isLong = others.length > 0 || first.length > 160;
      const head = [make("span", "at", number), make("code", "", isLong ? `${first.slice(0, 160)} …` : first), make("span", "flags", ...flags)];
      const body = [isLong && make("pre", "command", command), output && make("pre", "", output)];
      view.append(isLong || output ? make("details", "", make("summary", "step", ...head), ...body) : make("div", "step", ...head));
    }
    gapUpTo(total + 1);
    return total ? view : make("p", "soft", "There were none.");
  }

  function reset(values = {}) {
    for (const select of selects) select.value = values[select.name] ?? "";
    byId("search").value = "";
    filter();
  }

  for (const select of selects) {
    const present = new Set(episodes.flatMap((one) => valuesOf(one, select.name)).filter(Boolean));
    const values = select.name === "kind" ? data.kinds.filter((kind) => present.has(kind)) : [...present].sort();
    for (const value of values) select.add(new Option(value, value));
    select.parentElement.hidden = !values.length;
  }
  byId("filters").addEventListener("input", filter);
  byId("clear").addEventListener("click", () => reset());
  byId("more").addEventListener("click", showMore);
  for (const link of document.querySelectorAll("a[data-run]")) link.addEventListener("click", () => reset(link.dataset));
  list.addEventListener("keydown", (event) => {
    const at = [...list.children].indexOf(event.target);
    const next = { ArrowDown: at + 1, ArrowUp: at - 1, Home: 0, End: list.children.length - 1 }[event.key];
    if (next === undefined) return;
    event.preventDefault();
    if (next === list.children.length) showMore();
    if (!list.children[next]) return;
    choose(next);
    list.children[next].focus();
  });
  filter();
})();

"use strict";
// The address says what is shown: nothing for the overview, `#loop-3` for a picture, `#loop-3/source` for its code.
// So every move is a link, and the keyboard and the back button need no help.
// Whatever a user wrote reaches the page as text nodes only.
const project = JSON.parse(document.getElementById("project").textContent);
const overview = document.getElementById("overview");
const item = document.getElementById("item");
const TONES = ["danger", "caution", "unknown", "proved"];
const SEVERITIES = ["error", "warning", "note"];
const MOST_CHIPS = 4;

function make(tag, properties, ...children) {
  const element = Object.assign(document.createElement(tag), properties);
  element.append(...children.filter(Boolean));
  return element;
}

for (const kind of ["entry", "loop", "finding"]) {
  project[kind].forEach((one, index) => Object.assign(one, { kind, id: `${kind}-${index}` }));
}
for (const found of project.finding) found.name = `${found.severity}[${found.rule}]`;

const sorted = (items, rank) => [...items].sort((a, b) => rank(a) - rank(b));
const worstFirst = (loops) => sorted(loops, (loop) => TONES.indexOf(loop.tone));
const loopsOf = (entry) => worstFirst(entry.loops.map((index) => project.loop[index]));
const counted = (count, noun) => `${count.toLocaleString("en")} ${noun}${count === 1 ? "" : "s"}`;
const faint = (text) => text && make("div", { className: "faint" }, text);
const link = (one, text = one.name, className = "") => make("a", { href: `#${one.id}`, className }, text);
// A long path breaks after a slash, and not inside its line number.
const breakable = (text) => text.split(/(?<=\/)/).flatMap((part) => [part, make("wbr", {})]);
const sourceLink = (one, text = one.place) => make("a", { href: `#${one.id}/source` }, ...breakable(text));
const verdict = (loop) => (loop.tone === "danger" ? "\u26a0 " : "") + loop.verdict;
const chip = (loop) => link(loop, `${loop.name}: ${verdict(loop)}`, `chip ${loop.tone}`);
const toneOf = (found) => (found.severity === "note" ? "" : "danger");

function ceiling(entry) {
  if (!entry.ceiling) return [faint("no model call is counted")];
  return [make("b", { className: entry.endless ? "caution" : "proved" }, entry.ceiling), faint(entry.reason)];
}

// The overview.

function table(id, title, headings, items, cells, isFolded = false) {
  if (!items.length) return null;
  const rows = items.map((one) => {
    const row = make("tr", {}, ...[...cells(one), [sourceLink(one)]].map((cell) => make("td", {}, ...cell)));
    row.words = [...row.querySelectorAll("td")].map((cell) => cell.textContent).join(" ").toLowerCase();
    return row;
  });
  const head = make("tr", {}, ...[...headings, "Source"].map((text) => make("th", {}, text)));
  const heading = make("h2", {}, `${title} (${items.length})`);
  const body = make("table", {}, make("thead", {}, head), make("tbody", {}, ...rows));
  return make("details", { id, open: !isFolded }, make("summary", {}, heading), body);
}

function findingCells(found) {
  const loop = project.loop[found.loop];
  return [[link(found, found.name, toneOf(found)), faint(loop?.name)], [found.message, faint(`help: ${found.help}`)]];
}

function entryCells(entry) {
  const loops = loopsOf(entry);
  const more = loops.length > MOST_CHIPS && sourceLink(entry, `and\u00a0${loops.length - MOST_CHIPS}\u00a0more`);
  return [[link(entry)], ceiling(entry), [...loops.slice(0, MOST_CHIPS).map(chip), more]];
}

function loopCells(loop) {
  return [[link(loop), faint(loop.role)], [make("span", { className: `chip ${loop.tone}` }, verdict(loop)), faint(loop.reason)]];
}

function summary() {
  const endless = project.entry.filter((entry) => entry.endless).length;
  const proved = project.loop.filter((loop) => loop.tone === "proved").length;
  return [
    project.finding.length ? counted(project.finding.length, "finding") : "No findings",
    counted(project.entry.length, "entry point") + (endless ? `, ${endless} with no ceiling` : ""),
    counted(project.loop.length, "loop") + (proved ? `, ${proved} proved to end` : ""),
    project.errors.length && `${counted(project.errors.length, "error")} in reading`,
  ].filter(Boolean).join(" \u00b7 ");
}

const filter = make("input", { type: "search", id: "filter", placeholder: "Filter by name, file or verdict ( / )", ariaLabel: "Filter" });
const noMatch = make("p", { className: "faint", hidden: true, role: "status" }, "Nothing matches.");
filter.oninput = () => {
  const words = filter.value.toLowerCase().split(/\s+/);
  const sections = [...overview.querySelectorAll("details")];
  for (const section of sections) {
    const rows = [...section.querySelectorAll("tbody tr")];
    for (const row of rows) row.hidden = !words.every((word) => row.words.includes(word));
    section.hidden = rows.every((row) => row.hidden);
    section.open ||= Boolean(filter.value);
  }
  noMatch.hidden = !sections.every((section) => section.hidden);
};

const spenders = worstFirst(project.loop.filter((loop) => loop.spends));
const others = worstFirst(project.loop.filter((loop) => !loop.spends));
// Those that may run a loop with a finding come first, and `__str__` and its like last.
const urgency = (entry) => (/(^|\.)_[^.]*$/.test(entry.name) ? 6 : 0)
  + (loopsOf(entry)[0]?.tone === "danger" ? 0 : entry.endless || !entry.ceiling ? 2 : 4) + !entry.loops.length;
overview.append(...[
  make("h1", {}, project.name),
  make("p", { id: "summary" }, summary()),
  filter,
  noMatch,
  table("findings", "Findings", ["Rule", "What is wrong"], sorted(project.finding, (found) => SEVERITIES.indexOf(found.severity)), findingCells),
  table("entries", "Entry points", ["Name", "Ceiling", "Loops that it may run"], sorted(project.entry, urgency), entryCells),
  table("agent-loops", "Agent and retry loops", ["Name", "Verdict"], spenders, loopCells),
  table("other-loops", "Other loops", ["Name", "Verdict"], others, loopCells, spenders.length > 0),
  ...listed("Not checked", "ul", project.errors),
].filter(Boolean));

// One entry point, loop or finding.

function titled(title, ...parts) {
  return parts.length ? [make("h2", {}, title), ...parts] : [];
}

function listed(title, tag, items) {
  return items.length ? titled(title, make(tag, {}, ...items.map((one) => make("li", {}, one)))) : [];
}

function aboutFindings(findings) {
  return titled("Findings", ...findings.flatMap((found) => [
    make("p", {}, make("b", { className: toneOf(found) }, found.name), `: ${found.message}`),
    faint(`help: ${found.help}`),
  ]));
}

function aboutLoop(loop) {
  const callers = project.entry.filter((entry) => loopsOf(entry).includes(loop));
  return [
    ...titled("Loop", make("h3", {}, loop.name), make("b", { className: loop.tone }, verdict(loop)), faint(loop.reason)),
    ...aboutFindings(project.finding.filter((found) => project.loop[found.loop] === loop)),
    ...listed("Assumes", "ul", loop.assumes),
    ...listed("Witness", "ol", loop.witness.map(([path, line, text]) => `${text} (${path}:${line})`)),
    ...listed("Run by", "ul", callers.map((entry) => link(entry))),
  ];
}

function aboutEntry(entry) {
  return [...titled("Ceiling", ...ceiling(entry)), ...titled("Loops that it may run", ...loopsOf(entry).map(chip))];
}

function sourceView(one, loop, missing) {
  const lines = (project.sources[one.source] ?? []).map(([number, text]) => {
    const line = make("span", { className: number === one.line ? "marked" : "" }, text);
    line.dataset.line = number;
    return line;
  });
  const about = loop ? aboutLoop(loop) : one.kind === "entry" ? aboutEntry(one) : aboutFindings([one]);
  return make("div", {},
    make("section", { id: "code", tabIndex: 0, ariaLabel: "Source" }, ...titled("Source", faint(one.place), make("pre", {}, ...lines))),
    make("section", { id: "about" }, ...about, ...(missing ? titled("Picture", faint(missing)) : [])),
  );
}

// A picture is the page that `dataflow draw` writes for one graph. A frame of its own keeps its ids apart.
function pictureView(body, loop) {
  const style = document.querySelector("style").outerHTML;
  const srcdoc = `<!doctype html>${style}${body}<script>${project.viewer}<\/script>`;
  const frame = make("iframe", { title: "Picture", srcdoc });
  frame.onload = () => {
    const buttons = [...frame.contentDocument.querySelectorAll("#loops button")];
    buttons.find((button) => button.firstChild.textContent === loop?.name)?.click();
    frame.contentWindow.focus();
  };
  return frame;
}

let left = null; // Where the reader was in the overview.

function show() {
  const [, kind, index, wantsSource] = location.hash.match(/^#(entry|loop|finding)-(\d+)(\/source)?$/) ?? [];
  const one = project[kind]?.[index];
  if (one && !overview.hidden) left = { focus: document.activeElement, y: scrollY };
  overview.hidden = Boolean(one);
  item.hidden = !one;
  document.title = one ? `${one.name} \u00b7 ${project.name}` : project.name;
  if (!one) {
    item.replaceChildren();
    left?.focus.focus({ preventScroll: true });
    scrollTo(0, left?.y ?? 0);
    return;
  }
  const loop = kind === "loop" ? one : project.loop[one.loop];
  const { body, missing } = project.pictures[one.graph] ?? {};
  const isSource = Boolean(wantsSource) || !body;
  const heading = make("h1", { tabIndex: -1 }, one.name);
  const tabs = [body && link(one, "Picture"), sourceLink(one, "Source")];
  tabs[Number(isSource)].ariaCurrent = "page";
  item.replaceChildren(
    make("nav", {}, make("a", { href: "#" }, `\u2190 ${project.name}`), heading, ...tabs, faint(one.place)),
    isSource ? sourceView(one, loop, missing) : pictureView(body, loop),
  );
  heading.focus();
  item.querySelector(".marked")?.scrollIntoView({ block: "center" });
}

addEventListener("keydown", (event) => {
  if (event.key !== "/" || overview.hidden || event.target === filter) return;
  event.preventDefault();
  filter.focus();
});
history.scrollRestoration = "manual";
addEventListener("hashchange", show);
show();

"use strict";
// Whatever a user wrote reaches the page as text nodes only.
const byId = (id) => document.getElementById(id);
const facts = JSON.parse(byId("facts").textContent);
const stage = byId("stage");
const svg = stage.querySelector("svg");

function make(tag, className, ...children) {
  const element = document.createElement(tag);
  element.className = className;
  element.append(...children);
  return element;
}

function mark(className, ids) {
  for (const element of svg.querySelectorAll(`.${className}`)) element.classList.remove(className);
  for (const id of ids) byId(id)?.classList.add(className);
}

// Pan and zoom.

const [left, top_, width, height] = svg.getAttribute("viewBox").split(" ").map(Number);
let view;

function look(x, y, w, h) {
  view = { x, y, w, h };
  svg.setAttribute("viewBox", `${x} ${y} ${w} ${h}`);
}

function fit() {
  // A small diagram is not blown up to fill the window.
  const w = Math.max(width, stage.clientWidth / 1.8);
  const h = Math.max(height, stage.clientHeight / 1.8);
  look(left - (w - width) / 2, top_ - (h - height) / 2, w, h);
}

const place = (x, y) => new DOMPoint(x, y).matrixTransform(svg.getScreenCTM().inverse());

function zoom(factor, at = { x: view.x + view.w / 2, y: view.y + view.h / 2 }) {
  const scale = svg.getScreenCTM().a * factor;
  if (factor > 1 ? scale > 12 : view.w > 8 * width && view.h > 8 * height) return;
  look(at.x - (at.x - view.x) / factor, at.y - (at.y - view.y) / factor, view.w / factor, view.h / factor);
}

function pan(dx, dy) {
  const scale = svg.getScreenCTM().a;
  look(view.x - dx / scale, view.y - dy / scale, view.w, view.h);
}

function reveal(id) {
  const box = byId(id).getBoundingClientRect();
  const room = stage.getBoundingClientRect();
  if (box.left < room.left || box.right > room.right || box.top < room.top || box.bottom > room.bottom) {
    pan((room.left + room.right - box.left - box.right) / 2, (room.top + room.bottom - box.top - box.bottom) / 2);
  }
}

const pointers = new Map();
let dragged = 0;
stage.addEventListener("pointerdown", (event) => {
  pointers.set(event.pointerId, event);
  dragged = 0;
});
addEventListener("pointermove", (event) => {
  const last = pointers.get(event.pointerId);
  if (!last) return;
  pointers.set(event.pointerId, event);
  const other = [...pointers.values()].find((pointer) => pointer !== event);
  const apart = (a, b) => Math.hypot(a.clientX - b.clientX, a.clientY - b.clientY);
  dragged += apart(event, last);
  if (other) zoom(apart(event, other) / apart(last, other) || 1, place(other.clientX, other.clientY));
  else pan(event.clientX - last.clientX, event.clientY - last.clientY);
});
for (const type of ["pointerup", "pointercancel"]) addEventListener(type, (event) => pointers.delete(event.pointerId));
stage.addEventListener("wheel", (event) => {
  event.preventDefault();
  zoom(Math.exp(-event.deltaY * (event.deltaMode ? 0.05 : 0.002)), place(event.clientX, event.clientY));
}, { passive: false });
byId("zoom-in").onclick = () => zoom(1.3);
byId("zoom-out").onclick = () => zoom(1 / 1.3);
byId("fit").onclick = fit;

// Choosing a node or a loop.

function titled(title, ...parts) {
  return parts.length ? [make("h2", "", title), ...parts] : [];
}

function listed(title, tag, items) {
  return items.length ? titled(title, make(tag, "", ...items.map((item) => make("li", "", ...item)))) : [];
}

function sourceOf(source, witness = []) {
  if (!source) return [];
  const lines = source.lines.map(([number, text]) => {
    const isMarked = witness.some(([path, line]) => path === source.path && line === number);
    const line = make("span", isMarked ? "marked" : "", text);
    line.dataset.line = number;
    return line;
  });
  return titled("Source", make("div", "faint", `${source.path}:${source.lines[0][0]}`), make("pre", "", ...lines));
}

function aboutLoop(loop) {
  const { findings = [], assumes = [], witness = [] } = loop;
  const finding = (found) => [
    make("p", "", make("b", found.severity === "note" ? "" : "danger", `${found.severity}[${found.rule}]`), `: ${found.message}`),
    make("p", "faint", `help: ${found.help}`),
  ];
  return [
    ...titled("Loop", make("h3", "", loop.name)),
    ...(loop.verdict ? [make("p", "", make("b", loop.tone, loop.verdict), loop.reason && `: ${loop.reason}`)] : []),
    ...titled("Findings", ...findings.flatMap(finding)),
    ...listed("Assumes", "ul", assumes.map((text) => [text])),
    ...listed("Witness", "ol", witness.map(([path, line, text]) => [text, make("span", "faint", ` ${path}:${line}`)])),
    ...sourceOf(loop.source, witness),
  ];
}

function aboutNode(node) {
  const loop = facts.loops[node.loop];
  return [
    ...titled(node.role === "auxiliary" ? "Node" : node.role, make("h3", "", node.label)),
    ...(loop ? [make("p", "faint", `in loop ${loop.name}`, loop.verdict ? ` (${loop.verdict})` : "")] : []),
    ...("calls" in node ? [make("p", "", `Most calls in one run: ${node.calls ?? "no limit is known"}`)] : []),
    ...sourceOf(node.source),
  ];
}

function choose(id) {
  mark("chosen", [id]);
  mark("witness", facts.edges.flatMap(([, , loops], index) => (loops.includes(id) ? [`edge-${index}`] : [])));
  for (const button of byId("loops").querySelectorAll("button")) button.ariaPressed = button.value === id;
  const hint = [make("h2", "", "Details"), make("p", "faint", "Choose a node or a loop. Drag to pan, and scroll to zoom.")];
  const about = id in facts.loops ? aboutLoop(facts.loops[id]) : id in facts.nodes ? aboutNode(facts.nodes[id]) : hint;
  byId("details").replaceChildren(...about);
}

for (const id of [...Object.keys(facts.loops), ...Object.keys(facts.nodes)]) byId(id)?.setAttribute("tabindex", "0");
for (const title of svg.querySelectorAll("title")) title.remove();
stage.addEventListener("click", (event) => {
  if (dragged < 5) choose(event.target.closest("[tabindex]")?.id);
});
byId("loops").append(...titled("Loops", ...Object.entries(facts.loops).map(([id, loop]) => {
  const verdict = make("b", loop.tone, (loop.tone === "danger" ? "\u26a0 " : "") + (loop.verdict ?? ""));
  const button = make("button", "", make("span", "", loop.name), verdict);
  button.value = id;
  button.onclick = () => {
    choose(id);
    reveal(id);
  };
  return button;
})));

// Stepping through a stored run.

const steps = facts.run?.steps ?? [];
const slider = byId("position");

function go(index) {
  if (!steps[index]) return;
  const [node, counters, branch, edge, seconds] = steps[index];
  const { changes, names, skipped, status } = facts.run;
  const isLast = index === steps.length - 1;
  slider.value = index;
  byId("previous").disabled = index === 0;
  byId("next").disabled = isLast;
  mark("current", [node, `edge-${edge}`]);
  // A flow or a pipeline that was called has no box of its own.
  if (node in facts.nodes) reveal(node);
  const notes = [
    `step ${skipped + index + 1} of ${skipped + steps.length}`,
    branch.length && `branch ${branch.join(".")}`,
    seconds >= 0.001 && `${Math.round(seconds * 1000)} ms`,
    edge === null && "raised",
    isLast && `the run is ${status}`,
  ];
  byId("step").replaceChildren(
    make("p", "faint", notes.filter(Boolean).join(", ")),
    make("h3", "", facts.nodes[node]?.label ?? node),
    ...counters.map(([loop, count]) => make("div", "counter", `${loop}: `, make("b", "", `${Object.hasOwn(names, loop) ? names[loop] : "pass"} = ${count}`))),
  );
  const lines = (changes[index] ?? []).map((line) => make("div", "", line));
  byId("change").replaceChildren(...titled(`Change, to value_at(${skipped + index})`, ...lines));
}

slider.max = steps.length - 1;
slider.oninput = () => go(slider.valueAsNumber);
byId("previous").onclick = () => go(slider.valueAsNumber - 1);
byId("next").onclick = () => go(slider.valueAsNumber + 1);
byId("run").hidden = !steps.length;

addEventListener("keydown", (event) => {
  if (event.ctrlKey || event.metaKey || event.altKey || event.target === slider) return;
  const actions = {
    ArrowLeft: () => go(slider.valueAsNumber - 1),
    ArrowRight: () => go(slider.valueAsNumber + 1),
    Enter: () => stage.contains(event.target) && choose(event.target.id),
    Escape: () => choose(),
    "+": () => zoom(1.3),
    "-": () => zoom(1 / 1.3),
    0: fit,
  };
  actions[event.key]?.();
});

fit();
go(0);
choose(Object.keys(facts.loops).find((id) => facts.loops[id].tone === "danger"));

// Dragging along an axis of the parallel coordinates picks the runs that cross it there, and ticks them in the workspace.

import { setTicked } from "./ticks.js";

const LEAST_DRAG = 2;
// By axis, a range in percent from the top.
const brushes = new Map();
const axes = () => [...document.querySelectorAll(".parallel .axis")];
const scales = () => new Map(axes().map((axis) => [axis.dataset.title, axis.textContent]));
let drawnOn = scales();
let hasTicked = false;
// Where the plot was on the screen. New ticks change the tables above it, which must not move it from under the pointer.
let heldAt = null;

/** Returns the ids of the runs that pass through every brush. */
function show() {
  const ranges = axes().map((axis) => {
    const range = brushes.get(axis.dataset.title);
    const brush = axis.querySelector(".brush");
    brush.hidden = !range;
    if (range) Object.assign(brush.style, { top: `${range[0]}%`, height: `${range[1] - range[0]}%` });
    return range;
  });
  const passes = (height, index) => !ranges[index] || (height !== null && height >= ranges[index][0] && height <= ranges[index][1]);
  const threads = [...document.querySelectorAll(".parallel polyline")];
  return threads.filter((thread) => !thread.classList.toggle("dimmed", !JSON.parse(thread.dataset.heights).every(passes))).map((thread) => thread.dataset.keys);
}

function finish(ids) {
  const link = document.querySelector("#brushed");
  if (link) Object.assign(link, { hidden: !brushes.size || !ids.length, search: new URLSearchParams(ids.map((id) => ["run", id])) });
  if (document.querySelector("#selection") && (brushes.size || hasTicked)) setTicked(brushes.size ? ids : []);
  hasTicked = brushes.size > 0;
}

addEventListener("pointerdown", (down) => {
  const track = down.target.closest(".parallel .track");
  if (!track || down.button) return;
  down.preventDefault();
  const { top, height } = track.getBoundingClientRect();
  const { title } = track.parentElement.dataset;
  const at = (event) => Math.min(Math.max((100 * (event.clientY - top)) / height, -2), 102);
  const drag = (event) => {
    const range = [at(down), at(event)].sort((a, b) => a - b);
    if (range[1] - range[0] < LEAST_DRAG) brushes.delete(title);
    else brushes.set(title, range);
    return show();
  };
  track.setPointerCapture(down.pointerId);
  track.onpointermove = drag;
  track.onpointerup = (up) => {
    track.onpointermove = track.onpointerup = null;
    heldAt = document.querySelector(".parallel").getBoundingClientRect().top;
    finish(drag(up));
  };
});

addEventListener("wheel", () => (heldAt = null), { passive: true });

// A range means something else on an axis whose scale has changed.
document.addEventListener("part-reloaded", () => {
  const now = scales();
  for (const title of brushes.keys()) if (now.get(title) !== drawnOn.get(title)) brushes.delete(title);
  drawnOn = now;
  if (heldAt !== null) scrollBy(0, (document.querySelector(".parallel")?.getBoundingClientRect().top ?? heldAt) - heldAt);
  heldAt = null;
  show();
});

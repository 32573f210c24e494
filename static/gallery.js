// The step slider of each series of pictures. The step is in the address, and all series follow it.

import { changeView, onView, view } from "./view.js";

const stepsOf = (figure) => JSON.parse(figure.dataset.steps);
// By name, the place that the reader chose among pictures that share a step, or have none.
const chosen = new Map();

/** The last picture up to the address's step, or the very last. */
function placeIn(figure) {
  const steps = stepsOf(figure);
  const wanted = view().has("step") ? Number(view().get("step")) : Infinity;
  const own = chosen.get(figure.dataset.name);
  if (own !== undefined && (steps[own] ?? wanted) === wanted) return own;
  return Math.max(steps.findLastIndex((step) => (step ?? 0) <= wanted), 0);
}

function showAll() {
  for (const figure of document.querySelectorAll(".gallery figure")) {
    const place = placeIn(figure);
    const step = stepsOf(figure)[place];
    const address = figure.dataset.url + figure.dataset.ids.split(" ")[place];
    figure.querySelector("a").href = figure.querySelector("img").src = address;
    figure.querySelector("output").textContent = step === null ? "" : `step ${step.toLocaleString("en-US")}`;
    for (const slider of figure.querySelectorAll("input")) slider.value = place;
  }
}

addEventListener("input", ({ target }) => {
  const figure = target.closest(".gallery figure");
  if (!figure) return;
  chosen.set(figure.dataset.name, target.valueAsNumber);
  // At its end the slider follows a live job.
  changeView({ step: target.value === target.max ? null : stepsOf(figure)[target.valueAsNumber] }, { replace: true });
  showAll();
});
document.addEventListener("part-reloaded", showAll);
onView(showAll);

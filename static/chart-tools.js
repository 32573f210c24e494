// Each chart's buttons, and the searching and pinning of charts.

import { savePicture } from "./figures.js";
import { changeView, onView, view } from "./view.js";

const findCards = () => new Map([...document.querySelectorAll(".plot[data-metric]")].map((plot) => [plot.dataset.metric, plot.closest(".chart")]));
let cards = findCards();
const pinned = document.querySelector("#pinned");
// Each pinned card leaves a marker where it came from.
const homes = new Map();

// The buttons are added on the first drawing, which keeps a page of 10,000 metrics small.
document.addEventListener("plot-drawn", ({ detail: { card, element, isLinked } }) => {
  if (card.querySelector(".chart-tools")) return;
  const tools = document.querySelector("#chart-tools").content.firstElementChild.cloneNode(true);
  const title = card.querySelector("figcaption").textContent.trim();
  const actions = {
    pin: () => togglePin(element.dataset.metric),
    png: () => savePicture(element, title, "png"),
    svg: () => savePicture(element, title, "svg"),
    full: () => (document.fullscreenElement ? document.exitFullscreen() : card.requestFullscreen()),
  };
  tools.ariaLabel = title;
  if (!isLinked) tools.querySelector("[name=pin]").remove();
  tools.addEventListener("click", ({ target }) => actions[target.closest("button")?.name]?.());
  card.querySelector("figcaption").after(tools);
  showPin(card);
});

function togglePin(metric) {
  const pins = view().getAll("pin");
  changeView({ pin: pins.includes(metric) ? pins.filter((pin) => pin !== metric) : [...pins, metric] });
  cards.get(metric).querySelector("[name=pin]").focus();
}

function showPin(card) {
  card.querySelector("[name=pin]")?.setAttribute("aria-pressed", homes.has(card));
}

function arrangePins(metrics) {
  const wanted = [...new Set(metrics)].map((metric) => cards.get(metric)).filter(Boolean);
  for (const [card, home] of homes) {
    if (wanted.includes(card)) continue;
    home.replaceWith(card);
    homes.delete(card);
    showPin(card);
  }
  for (const card of wanted.filter((one) => !homes.has(one))) {
    homes.set(card, document.createComment(""));
    card.replaceWith(homes.get(card));
    pinned.append(card);
    showPin(card);
  }
}

function search(text) {
  const words = text.toLowerCase().split(/\s+/).filter(Boolean);
  for (const card of cards.values()) {
    const about = `${card.dataset.metrics} ${card.querySelector("figcaption").textContent}`.toLowerCase();
    card.hidden = !homes.has(card) && !words.every((word) => about.includes(word));
  }
  document.body.classList.toggle("finding", words.length > 0);
  for (const group of document.querySelectorAll(".group")) group.open ||= words.length > 0;
  document.querySelector("#no-charts").hidden = [...cards.values()].some((card) => !card.hidden) || !cards.size;
}

function arrange() {
  arrangePins(view().getAll("pin"));
  search(view().get("find") ?? "");
}

if (pinned) {
  onView(arrange);
  document.addEventListener("cards-leaving", () => arrangePins([]));
  document.addEventListener("part-reloaded", () => {
    cards = findCards();
    arrange();
  });
}

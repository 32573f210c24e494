// Draws each chart as it scrolls into view, and keeps it in step with its box, the theme and the zoom.

import { Plot } from "./plot.js";

const plots = new Map([...document.querySelectorAll(".plot")].map((element) => [element, new Plot(element)]));

const scrolling = new IntersectionObserver(
  (entries) => {
    for (const { target, isIntersecting } of entries) plots.get(target).setVisible(isIntersecting);
  },
  { rootMargin: "300px" },
);
const sizing = new ResizeObserver((entries) => {
  for (const { target } of entries) plots.get(target).refresh();
});
for (const element of plots.keys()) {
  scrolling.observe(element);
  sizing.observe(element);
}

matchMedia("(prefers-color-scheme: dark)").addEventListener("change", () => {
  for (const plot of plots.values()) plot.refresh();
});

document.addEventListener("run-changed", () => {
  for (const plot of plots.values()) plot.reload();
});

addEventListener("click", ({ target }) => {
  if (!target.dataset.zoomsTo) return;
  for (const plot of plots.values()) plot.focusOn(Number(target.dataset.zoomsTo));
  document.querySelector(".charts").scrollIntoView({ block: "nearest", behavior: "smooth" });
});

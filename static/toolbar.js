// Binds each control with `data-view` to the name in the address that it stands for.

import { addressOf, changeView, onView, view, viewWith } from "./view.js";

const controls = [...document.querySelectorAll("[data-view]:not([data-reloads])")];
// One drag of a slider, or one typed word, is one step for the Back button.
let continuing = null;

// These can be in a part of the page that is replaced while runs are live.
addEventListener("change", ({ target }) => {
  if (!("reloads" in target.dataset)) return;
  location.assign(`${addressOf(viewWith({ [target.dataset.view]: target.value }))}#${target.closest("[id]").id}`);
});

for (const control of controls) {
  const name = control.dataset.view;
  const isGradual = ["range", "search"].includes(control.type);
  control.addEventListener(isGradual ? "input" : "change", () => {
    const value = control.type === "checkbox" ? control.checked && 1 : control.value;
    const changes = { [name]: value === control.dataset.default ? null : value };
    if (name === "x") Object.assign(changes, { start: null, end: null });
    changeView(changes, { replace: continuing === control });
    continuing = isGradual ? control : null;
  });
  control.addEventListener("change", () => (continuing = null));
}

const reset = document.querySelector("#reset-zoom");
reset?.addEventListener("click", () => changeView({ start: null, end: null }));

onView((shown) => {
  for (const control of controls) {
    const value = shown.get(control.dataset.view) ?? control.dataset.default ?? "";
    if (control.type === "checkbox") control.checked = /^(1|true|on|yes)$/i.test(value);
    else if (control.value !== value) control.value = value;
    if (control.selectedIndex < 0) control.selectedIndex = 0;
    if (control.type === "range") control.nextElementSibling.textContent = Number(value).toFixed(2);
  }
  if (reset) reset.disabled = !shown.has("start") && !shown.has("end");
  for (const link of document.querySelectorAll("[data-keeps-view]")) link.search = viewWith({ samples: link.dataset.keepsView === "samples" && 1 });
});

addEventListener("click", ({ target }) => {
  if (target.dataset.removes) location.assign(addressOf(viewWith({ run: view().getAll("run").filter((id) => id !== target.dataset.removes) })));
});

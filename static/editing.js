// Buttons and forms that change things. In the workspace, some act on the ticked runs.

import { attempt, call } from "./api.js";
import { setTicked, ticked } from "./ticks.js";
import { view } from "./view.js";

const isTouched = (field) => (field.options ? !field.selectedOptions[0].defaultSelected : field.value !== field.defaultValue);

function send(source, fields) {
  const [method, url] = source.dataset.calls.split(" ");
  // Fixed now, so that a retry reaches the same runs.
  const body = fields && { ...fields, ...("selected" in source.dataset && { ids: ticked() }) };
  return attempt(source.closest("dialog"), async () => {
    try {
      await call(method, url, body);
    } catch (error) {
      if (!error.toConfirm) throw error;
      if (!confirm(`${error.message.replace(/;[^;]*$/, "")}. Go on?`)) return;
      await call(method, url, { ...body, [error.toConfirm]: true });
    }
    if ("unticks" in source.dataset) setTicked([]);
    location.reload();
  });
}

function saveView(form, { project, name }) {
  const isTaken = [...document.querySelectorAll("[data-saved-as]")].some((link) => link.dataset.savedAs === `${project}/${name.trim()}`);
  if (!isTaken || confirm(`Replace the view ${name} for everyone?`)) send(form, { project, name, query: String(view()) });
}

addEventListener("click", ({ target }) => {
  const button = target.closest("button[data-calls]");
  if (button) send(button, button.dataset.body && JSON.parse(button.dataset.body));
});

addEventListener("submit", (event) => {
  const form = event.target;
  if (!form.dataset.calls) return;
  event.preventDefault();
  if ("sendsView" in form.dataset) return saveView(form, Object.fromEntries(new FormData(form)));
  // Only what was touched is sent, so that a colleague's change to another field survives.
  const touched = [...form.elements].filter((field) => field.name && !field.disabled && isTouched(field));
  send(form, Object.fromEntries(touched.map((field) => [field.name, field.value])));
});

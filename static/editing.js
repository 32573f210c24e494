// Buttons and forms that change runs. On the history page they act on the ticked runs.

import { attempt, call } from "./api.js";

/** What a request on the history page adds to its body. */
function selection() {
  const all = document.querySelector("#all-matching");
  if (all?.checked) return { matching: JSON.parse(all.dataset.matching) };
  return { ids: [...document.querySelectorAll("[name=run]:checked")].map((box) => box.value) };
}

const isTouched = (field) => (field.options ? !field.selectedOptions[0].defaultSelected : field.value !== field.defaultValue);

function send(source, body) {
  const [method, url] = source.dataset.calls.split(" ");
  return attempt(source.closest("dialog") ?? document.querySelector("#page-problem"), async () => {
    await call(method, url, body && { ...body, ...("selected" in source.dataset && selection()) });
    for (const box of document.querySelectorAll("[name=run]:checked")) box.checked = false;
    location.reload();
  });
}

addEventListener("click", ({ target }) => {
  const button = target.closest("button[data-calls]");
  if (button) send(button, button.dataset.body && JSON.parse(button.dataset.body));
});

addEventListener("submit", (event) => {
  const form = event.target;
  if (!form.dataset.calls) return;
  event.preventDefault();
  // Only what was touched is sent, so that a colleague's change to another field survives.
  const touched = [...form.elements].filter((field) => field.name && isTouched(field));
  send(form, Object.fromEntries(touched.map((field) => [field.name, field.value])));
});

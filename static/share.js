// The dialog that makes and revokes share links.

import { attempt, call, reloadPart } from "./api.js";

const dialog = document.querySelector("#share");
const form = dialog.querySelector("form[action]");
const secret = dialog.querySelector(".secret");
secret.hidden = true;

form.addEventListener("submit", (event) => {
  event.preventDefault();
  attempt(dialog, async () => {
    const body = { days: Number(form.elements.days.value) };
    secret.querySelector("input").value = (await call("POST", form.action, body)).url;
    secret.hidden = false;
    await reloadPart("share-links");
  });
});

dialog.addEventListener("click", ({ target }) => {
  if (!target.dataset.revokes) return;
  attempt(dialog, async () => {
    await call("DELETE", target.dataset.revokes);
    secret.hidden = true;
    await reloadPart("share-links");
  });
});

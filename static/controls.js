// Behaviour that any page can ask for with a data attribute.

addEventListener("click", async ({ target }) => {
  if (target.dataset.opens) document.getElementById(target.dataset.opens).showModal();
  if (target.matches("[data-copies]")) {
    const source = target.parentElement.querySelector("input, code");
    if (source.select) source.select();
    else getSelection().selectAllChildren(source);
    // A lab's server often has no TLS, and without it there is no clipboard API.
    if (navigator.clipboard) await navigator.clipboard.writeText(source.value ?? source.textContent);
    else document.execCommand("copy");
    target.textContent = "Copied";
    setTimeout(() => (target.textContent = "Copy"), 1500);
  }
});

addEventListener(
  "click",
  (event) => {
    const question = event.target.dataset.confirms;
    if (question && !confirm(question)) {
      event.preventDefault();
      event.stopPropagation();
    }
  },
  { capture: true },
);

addEventListener("change", ({ target }) => {
  if ("submits" in target.dataset) target.form.requestSubmit();
});

// A menu closes as menus do.
addEventListener("click", ({ target }) => {
  for (const menu of document.querySelectorAll(".menu[open]")) menu.open = menu.contains(target) && !target.matches("a, [data-opens]");
});
addEventListener("keydown", ({ key, defaultPrevented }) => {
  const menu = key === "Escape" && !defaultPrevented && document.querySelector(".menu[open]");
  if (!menu) return;
  menu.open = false;
  menu.querySelector("summary").focus();
});

// Reloading the reply to a form would make a second token or link.
const shownOnce = document.querySelector("[data-shown-once]");
if (shownOnce) history.replaceState(null, "", shownOnce.dataset.shownOnce);

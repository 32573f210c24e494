// Behaviour that any page can ask for with a data attribute.

addEventListener("click", async ({ target }) => {
  if (target.dataset.opens) document.getElementById(target.dataset.opens).showModal();
  if (target.matches("[data-copies]")) {
    const field = target.parentElement.querySelector("input");
    field.select();
    // A lab's server often has no TLS, and without it there is no clipboard API.
    if (navigator.clipboard) await navigator.clipboard.writeText(field.value);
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

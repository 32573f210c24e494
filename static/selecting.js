// Ticking runs on the history page.

const bar = document.querySelector("#selection");
const allMatching = bar.querySelector("#all-matching");
const boxes = () => [...document.querySelectorAll(".history [name=run]")];
let previous = null;

function showSelection() {
  const ticked = boxes().filter((box) => box.checked).length;
  const isWholePage = ticked > 0 && ticked === boxes().length;
  Object.assign(document.querySelector("#whole-page"), { checked: isWholePage, indeterminate: ticked > 0 && !isWholePage });
  if (allMatching) {
    allMatching.checked &&= isWholePage;
    allMatching.value = allMatching.nextElementSibling.firstElementChild.textContent = document.querySelector("#runs").dataset.total;
    allMatching.parentElement.hidden = !isWholePage;
  }
  bar.hidden = !ticked;
  bar.querySelector("output").textContent = `${allMatching?.checked ? allMatching.value : ticked} selected`;
  bar.querySelector("[form=compare]").disabled = ticked + document.querySelectorAll("#compare input").length < 2 || Boolean(allMatching?.checked);
}

document.addEventListener("click", ({ target, shiftKey }) => {
  if (target.id === "whole-page") for (const box of boxes()) box.checked = target.checked;
  if (target.name === "run") {
    const [first, last] = [previous, target.value].map((id) => boxes().findIndex((box) => box.value === id)).sort((a, b) => a - b);
    if (shiftKey && first >= 0) for (const box of boxes().slice(first, last + 1)) box.checked = target.checked;
    previous = target.value;
  }
  if (target.type === "checkbox") showSelection();
});

// The browser restores the ticks when one comes back from a comparison.
addEventListener("pageshow", () => setTimeout(showSelection));
document.addEventListener("part-reloaded", showSelection);

// Brings parts of a page up to date from a fresh copy of it, and leaves the charts alone.

const FOCUSABLE = "a, button, input, select, summary, [tabindex]";
// By id, each part as the server last wrote it.
const written = new Map();

export async function freshPage() {
  return new DOMParser().parseFromString(await (await fetch(location.href)).text(), "text/html");
}

export const reloadParts = async (...ids) => replaceParts(await freshPage(), ids);

export function replaceParts(page, ids) {
  for (const id of ids) {
    const [old, fresh] = [document, page].map((root) => root.getElementById(id));
    if (!old || !fresh || written.get(id) === fresh.outerHTML) continue;
    written.set(id, fresh.outerHTML);
    replace(old, fresh);
  }
  document.dispatchEvent(new Event("part-reloaded"));
}

/** What the reader has opened, ticked, scrolled and focused stays so. */
function replace(old, fresh) {
  const all = (root, selector) => [...root.querySelectorAll(selector)];
  const identity = (element) => element.id || [element.tagName, element.name, element.value, element.href, element.ariaLabel].join();
  const twins = new Map(all(fresh, `details, ${FOCUSABLE}`).map((element) => [identity(element), element]));
  const twinOf = (element) => twins.get(identity(element)) ?? {};
  for (const details of all(old, "details")) twinOf(details).open = details.open;
  for (const box of all(old, "input:checked")) twinOf(box).checked = true;
  const focused = old.contains(document.activeElement) && twinOf(document.activeElement);
  const scrolls = all(old, ".scroller, .table-frame").map(({ scrollLeft, scrollTop }) => [scrollLeft, scrollTop]);
  old.replaceWith(fresh);
  all(fresh, ".scroller, .table-frame").forEach((scroller, index) => scroller.scrollTo(...(scrolls[index] ?? [0, 0])));
  focused?.focus?.({ preventScroll: true });
}

// Keeps an open page up to date. It asks whether anything changed, and only then fetches itself again.

import { freshPage, replaceParts } from "./parts.js";

const PAUSE = 500;
const LONGEST_PAUSE = 15_000;

const main = document.querySelector("main");
let { revision, revisionUrl } = document.querySelector("#revision").dataset;
let pause = PAUSE;
let isPressing = false;
let isReloadOwed = false;
let leavingUntil = 0;

addEventListener("pointerdown", () => (isPressing = true), { capture: true });
for (const type of ["pointerup", "pointercancel", "blur"]) addEventListener(type, () => (isPressing = false), { capture: true });
// A reload would cancel the way to another page. A download starts alike and never leaves, hence the time limit.
addEventListener("beforeunload", () => (leavingUntil = performance.now() + LONGEST_PAUSE));

/** Whether the reader is in the middle of a click, a choice or copying. */
const isHeld = () => isPressing || CSS.supports("selector(:open)") && main.querySelector("select:open") || (!getSelection().isCollapsed && getSelection().anchorNode.parentElement?.closest("[data-live]"));

const outline = (root) => [...root.querySelectorAll("main :is([data-live], .chart)")].map(({ id }) => id).sort().join();

/** Whether loading the page anew would take something from the reader. */
function isInUse() {
  if (performance.now() < leavingUntil) return true;
  const isTouched = (field) => field.type !== "hidden" && (field.value !== field.defaultValue || field.checked !== field.defaultChecked);
  const fields = [...main.querySelectorAll("input:not([data-view], [type=checkbox]), textarea")];
  return document.fullscreenElement || main.querySelector("dialog[open], .outcomes li, form button:disabled, form .problem:not([hidden])") || fields.some(isTouched);
}

async function catchUp() {
  const page = await freshPage();
  // As when the run was deleted for good.
  if (!page.querySelector("#revision")) throw new Error("The page is gone.");
  if (isHeld()) return;
  // A new chart or table needs the whole page. The view is in the address, so the zoom survives that too.
  const needsReload = outline(page) !== outline(document);
  if (needsReload && !isInUse()) return location.reload();
  isReloadOwed = needsReload;
  ({ revision } = page.querySelector("#revision").dataset);
  document.title = page.title;
  document.dispatchEvent(new CustomEvent("run-changed", { detail: page }));
  replaceParts(page, [...main.querySelectorAll("[data-live]")].map(({ id }) => id));
}

async function poll() {
  const started = performance.now();
  try {
    if (!document.hidden && !isHeld()) {
      if (isReloadOwed && !isInUse()) return location.reload();
      const response = await fetch(revisionUrl, { headers: { Accept: "application/json" } });
      // Logged out, or the link has ended.
      if ([401, 403, 404].includes(response.status)) return;
      if (!response.ok) throw new Error(response.statusText);
      if ((await response.json()) !== revision) await catchUp();
    }
    // A page that is slow to make asks less often.
    pause = Math.min(Math.max(PAUSE, 2 * (performance.now() - started)), LONGEST_PAUSE);
  } catch {
    pause = Math.min(pause * 2, LONGEST_PAUSE);
  }
  setTimeout(poll, pause);
}

setTimeout(poll, pause);

// One plotly chart. The server builds its figure; this draws it, and asks for finer points on a zoom.

const CONFIG = {
  displaylogo: false,
  // plotly would otherwise offer to upload the chart to its cloud.
  showSendToCloud: false,
  showTips: false,
  doubleClick: "reset",
  modeBarButtons: [["zoom2d", "pan2d", "resetScale2d", "toImage"]],
};

// Evaluating the bundle blocks the page, so it waits until the previews have been painted.
const plotly = new Promise((resolve, reject) => {
  const script = Object.assign(document.createElement("script"), {
    src: document.querySelector("#plotly").href,
    onload: () => resolve(window.Plotly),
    onerror: () => reject(new Error("plotly could not be loaded.")),
  });
  requestAnimationFrame(() => setTimeout(() => document.head.append(script)));
});

/** Parses a figure, and gives its CSS variables the current theme's colours. */
function themed(json) {
  const style = getComputedStyle(document.documentElement);
  return JSON.parse(json, (key, value) =>
    key.endsWith("color") && value.startsWith?.("var(") ? style.getPropertyValue(value.slice(4, -1)).trim() : value,
  );
}

/** A y axis for the points between two steps. */
function fitted(traces, from, to) {
  const values = traces
    .filter((trace) => !trace.yaxis)
    .flatMap(({ x, y }) => y.filter((value, index) => value !== null && x[index] >= from && x[index] <= to));
  if (!values.length) return {};
  const [low, high] = [Math.min(...values), Math.max(...values)];
  const margin = (high - low) * 0.07 || Math.abs(high) * 0.1 || 1;
  const size = Math.max(Math.abs(low), Math.abs(high));
  return { range: [low - margin, high + margin], tickformat: size >= 1e-3 && size < 1e6 ? ",~g" : ".6~e" };
}

async function fetchText(url, signal) {
  const response = await fetch(url, { signal, headers: { Accept: "application/json" } });
  if (!response.ok) throw new Error((await response.json()).detail);
  return response.text();
}

export class Plot {
  #element;
  #overview;
  #whole = null;
  #holdsY = false;
  #zoomed = null;
  #zooming = null;
  #visible = false;
  #stale = true;
  #work = Promise.resolve();

  constructor(element) {
    this.#element = element;
    this.#overview = element.parentElement.querySelector("script")?.textContent;
  }

  setVisible(visible) {
    this.#visible = visible;
    this.#schedule();
  }

  /** Draws again: now if the chart is in view, else when it next is. */
  refresh() {
    this.#stale = true;
    this.#schedule();
  }

  /** Fetches the figure again, after the run has changed. */
  reload() {
    this.#overview = null;
    this.refresh();
  }

  /** Zooms in on the neighbourhood of a step. */
  async focusOn(step) {
    if (!this.#whole) return;
    const reach = (this.#whole[1] - this.#whole[0]) / 10;
    await (await plotly).relayout(this.#element, { "xaxis.range": [step - reach, step + reach] });
  }

  #schedule() {
    this.#work = this.#work.then(() => this.#draw()).catch((error) => this.#report(error));
  }

  async #draw() {
    const element = this.#element;
    if (!this.#visible || !this.#stale || !element.clientWidth) return;
    this.#overview ??= await fetchText(element.dataset.url);
    const Plotly = await plotly;
    this.#stale = false;

    const { data, layout } = themed(this.#overview);
    Object.assign(layout, { width: element.clientWidth, height: element.clientHeight });
    const isFirst = !element.layout;
    // A finger must be able to scroll the page; the buttons switch zooming on.
    layout.dragmode = element.layout?.dragmode ?? (matchMedia("(pointer: coarse)").matches ? false : "zoom");
    this.#whole = [...layout.xaxis.range];
    const traces = this.#zoomed ? themed(this.#zoomed).data : data;
    if (!isFirst) {
      layout.xaxis.range = element.layout.xaxis.range;
      const [from, to] = layout.xaxis.range;
      if (this.#holdsY) layout.yaxis.range = element.layout.yaxis.range;
      else if (from > this.#whole[0] || to < this.#whole[1]) Object.assign(layout.yaxis, fitted(traces, from, to));
    }
    await Plotly.react(element, traces, layout, {
      ...CONFIG,
      toImageButtonOptions: { filename: element.dataset.metric, scale: 2 },
    });
    element.parentElement.querySelector(".preview")?.remove();
    this.#report(null);
    if (!isFirst) return;
    element.on("plotly_click", ({ points }) => document.dispatchEvent(new CustomEvent("step-picked", { detail: points[0].x })));
    element.on("plotly_relayout", (change) => {
      if (!Object.keys(change).some((key) => key.includes("axis."))) return;
      // A drag reports each end of the range, and a reset the range as a whole.
      this.#holdsY = "yaxis.range[0]" in change;
      this.#followZoom(layout.meta.reduced).catch((error) => this.#report(error));
    });
  }

  async #followZoom(isReduced) {
    const [first, last] = this.#whole;
    this.#zooming?.abort();
    this.#zooming = new AbortController();
    const [from, to] = this.#element.layout.xaxis.range;
    const [start, end] = [Math.floor(from), Math.ceil(to)].map((step) => Math.min(Math.max(step, 0), Math.ceil(last)));
    const url = `${this.#element.dataset.url}&start=${start}&end=${end}`;
    this.#zoomed = !isReduced || (from <= first && to >= last) ? null : await fetchText(url, this.#zooming.signal);
    this.refresh();
  }

  #report(error) {
    if (error?.name === "AbortError") return;
    const problem = this.#element.parentElement.querySelector(".problem");
    problem.hidden = !error;
    problem.textContent = error ? `The chart could not be loaded: ${error.message}` : "";
  }
}

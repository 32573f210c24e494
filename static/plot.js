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

async function fetchText(url, signal) {
  const response = await fetch(url, { signal });
  if (!response.ok) throw new Error((await response.json()).detail);
  return response.text();
}

export class Plot {
  #element;
  #overview;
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

  #schedule() {
    this.#work = this.#work.then(() => this.#draw()).catch((error) => this.#report(error));
  }

  async #draw() {
    const element = this.#element;
    if (!this.#visible || !this.#stale || !element.clientWidth) return;
    this.#overview ??= await fetchText(element.dataset.url);
    const Plotly = await plotly;
    this.#stale = false;

    // The frame is always the overview's, and an unchanged uirevision keeps the reader's zoom within it.
    const { data, layout } = themed(this.#overview);
    Object.assign(layout, { uirevision: "kept", width: element.clientWidth, height: element.clientHeight });
    const isFirst = !element.layout;
    await Plotly.react(element, this.#zoomed ? themed(this.#zoomed).data : data, layout, {
      ...CONFIG,
      toImageButtonOptions: { filename: element.dataset.metric, scale: 2 },
    });
    element.parentElement.querySelector(".preview")?.remove();
    this.#report(null);
    if (isFirst && layout.meta.reduced) {
      const whole = [...layout.xaxis.range];
      element.on("plotly_relayout", () => this.#followZoom(whole).catch((error) => this.#report(error)));
    }
  }

  async #followZoom([first, last]) {
    this.#zooming?.abort();
    this.#zooming = new AbortController();
    const [from, to] = this.#element.layout.xaxis.range;
    const [start, end] = [Math.floor(from), Math.ceil(to)].map((step) => Math.min(Math.max(step, 0), Math.ceil(last)));
    const url = `${this.#element.dataset.url}&start=${start}&end=${end}`;
    this.#zoomed = from <= first && to >= last ? null : await fetchText(url, this.#zooming.signal);
    this.refresh();
  }

  #report(error) {
    if (error?.name === "AbortError") return;
    const problem = this.#element.parentElement.querySelector(".problem");
    problem.hidden = !error;
    problem.textContent = error ? `The chart could not be loaded: ${error.message}` : "";
  }
}

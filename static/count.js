// A filter that fits much of a large history is counted after its page is shown.

import { request } from "./api.js";

async function count() {
  const runs = document.querySelector("#runs[data-count]:not([data-total])");
  if (!runs) return;
  runs.dataset.total = "";
  const { total } = await (await request(runs.dataset.count)).json();
  if (!runs.isConnected) return;
  runs.dataset.total = total;
  document.querySelector("#total").textContent = `${total.toLocaleString("en-US")} runs`;
  document.dispatchEvent(new Event("counted"));
}

count();
document.addEventListener("part-reloaded", count);

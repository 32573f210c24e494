// The server writes UTC; the reader sees their own zone.

const short = new Intl.DateTimeFormat(undefined, { dateStyle: "medium", timeStyle: "short" });
const full = new Intl.DateTimeFormat(undefined, { dateStyle: "full", timeStyle: "long" });

function localise() {
  for (const element of document.querySelectorAll("time[datetime]")) {
    const moment = new Date(element.dateTime);
    element.textContent = short.format(moment);
    element.title = full.format(moment);
  }
}

localise();
document.addEventListener("part-reloaded", localise);

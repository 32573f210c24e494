// The server writes UTC; the reader sees their own zone.

const short = new Intl.DateTimeFormat(undefined, { dateStyle: "medium", timeStyle: "short" });
const brief = new Intl.DateTimeFormat(undefined, { month: "short", day: "numeric", hour: "numeric", minute: "2-digit" });
const full = new Intl.DateTimeFormat(undefined, { dateStyle: "full", timeStyle: "long" });

function localise() {
  for (const element of document.querySelectorAll("time[datetime]")) {
    const moment = new Date(element.dateTime);
    const isBrief = "brief" in element.dataset && moment.getFullYear() === new Date().getFullYear();
    element.textContent = (isBrief ? brief : short).format(moment);
    element.title = full.format(moment);
  }
}

localise();
document.addEventListener("part-reloaded", localise);

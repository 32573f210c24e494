// A page with hundreds of charts names the rest, and their cards are made here once they are asked for.

const AT_ONCE = 100;
// These outlive a live update, which brings the groups as they were at first.
const asked = new Set();

const namesOf = (button) => JSON.parse(button.value);
const buttons = () => [...document.querySelectorAll(".group > .more")];

function cardOf(metric, url) {
  const card = document.querySelector("#later-card").content.firstElementChild.cloneNode(true);
  // As the server writes it.
  const encoded = encodeURIComponent(metric).replace(/[!'()*]/g, (sign) => `%${sign.charCodeAt(0).toString(16).toUpperCase()}`).replaceAll("%2F", "/");
  Object.assign(card, { id: `chart-${encoded}` }).dataset.metrics = metric;
  Object.assign(card.querySelector("a"), { href: `#${card.id}`, title: metric, textContent: metric });
  Object.assign(card.querySelector(".plot").dataset, { metric, url: `${url}/figure?metric=${encoded}` });
  return card;
}

/** Makes the cards of the `wanted` metrics, and of the first that `fit`. A group offers more only if it has more that fit. */
export function addCards(wanted, fits) {
  let [room, isNew] = [fits ? AT_ONCE - [...asked].filter(fits).length : 0, false];
  for (const metric of wanted) asked.add(metric);
  for (const button of buttons()) {
    const names = namesOf(button);
    for (const metric of names) if (room > 0 && !asked.has(metric) && fits(metric) && asked.add(metric)) room -= 1;
    const [now, later] = [names.filter((one) => asked.has(one)), names.filter((one) => !asked.has(one))];
    button.previousElementSibling.append(...now.map((metric) => cardOf(metric, button.dataset.url)));
    if (now.length) [button.value, isNew] = [JSON.stringify(later), true];
    button.hidden = !later.some(fits ?? (() => true));
  }
  return isNew;
}

/** The metrics that a group shows next. */
export const nextOf = (button, fits) => namesOf(button).filter(fits ?? (() => true)).slice(0, AT_ONCE);

// The page's one place for a failure that belongs to no form. It stays in sight wherever the reader has scrolled.

const notice = document.querySelector("#notice");
const [again, close] = notice.querySelectorAll("button");
let shown = null;

/** Returns a function that takes this notice back. */
export function notify(message, retry) {
  const own = { retry };
  shown = own;
  notice.querySelector("p").textContent = message;
  again.hidden = !retry;
  notice.hidden = false;
  return () => (notice.hidden ||= shown === own);
}

close.addEventListener("click", () => (notice.hidden = true));
again.addEventListener("click", () => {
  notice.hidden = true;
  shown.retry();
});

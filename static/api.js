// Calls to the server from a page.

/** Resolves to the reply's JSON, and rejects with the server's own sentence. */
export async function call(method, url, body, signal) {
  const headers = { Accept: "application/json", ...(body && { "Content-Type": "application/json" }) };
  const response = await fetch(url, { method, headers, body: body && JSON.stringify(body), signal });
  const reply = await response.json().catch(() => null);
  if (!response.ok) throw new Error(reply?.detail ?? `The server answered with status ${response.status}.`);
  return reply;
}

/** Runs the action, and shows its failure in the `.problem` element inside `scope`. */
export async function attempt(scope, action) {
  const problem = scope.querySelector(".problem");
  problem.hidden = true;
  try {
    await action();
  } catch (error) {
    problem.textContent = error.message;
    problem.hidden = false;
  }
}

/** Replaces the elements with these ids by their namesakes on a fresh copy of the page, and leaves the charts alone. */
export async function reloadParts(...ids) {
  const page = new DOMParser().parseFromString(await (await fetch(location.href)).text(), "text/html");
  for (const id of ids) document.getElementById(id).replaceWith(page.getElementById(id));
  document.dispatchEvent(new Event("part-reloaded"));
}

// Calls to the server from a page.

/** Resolves to the reply's JSON, and rejects with the server's own sentence. */
export async function call(method, url, body, signal) {
  const headers = { Accept: "application/json", ...(body && { "Content-Type": "application/json" }) };
  const response = await fetch(url, { method, headers, body: body && JSON.stringify(body), signal });
  if (!response.ok) throw await refusalIn(response);
  return response.json().catch(() => null);
}

/** A proxy in front may answer with a page of its own. */
export async function refusalIn(response) {
  const reply = await response.json().catch(() => null);
  return new Error(reply?.detail ?? `The server answered with status ${response.status}.`);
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

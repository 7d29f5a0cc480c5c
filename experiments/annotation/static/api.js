// Requests to the server. URLs are relative, so that each carries the token in the page's path.

export class RequestError extends Error {
  /** `status` is the HTTP status, or 0 if the server did not respond. */
  constructor(message, status) {
    super(message);
    this.status = status;
  }
}

export async function fetchResponse(path, options) {
  let response;
  try {
    response = await fetch(`api/${path}`, options);
  } catch {
    throw new RequestError("The server does not respond. Check the SSH tunnel, or run the command again.", 0);
  }
  if (!response.ok) throw new RequestError(await response.text(), response.status);
  return response;
}

export async function getJson(path) {
  return (await fetchResponse(path)).json();
}

export async function postJson(path, body = {}) {
  const options = { method: "POST", headers: { "Content-Type": "application/json" }, body: JSON.stringify(body) };
  return (await fetchResponse(path, options)).json();
}

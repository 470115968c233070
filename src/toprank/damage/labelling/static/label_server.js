// Calls to the server. Addresses are relative, so each carries the token in the page's own.

const SLOW_MS = 1500, TIMEOUT_MS = 8000;

// The request may or may not have been carried out.
class NoReply extends Error {
  message = "The server does not answer. If it has stopped, start `toprank damage label` again, and this page carries on.";
}

// crypto.randomUUID is missing from a page that is shared over plain HTTP.
const randomId = () => crypto.getRandomValues(new Uint32Array(4)).join("-");
const tab = randomId();

async function call(name, body = {}, { read = "json", patient = false, keepalive = false } = {}) {
  const noReply = () => { throw new NoReply(); };
  const response = await fetch(`api/${name}`, {
    method: "POST",
    headers: { "Content-Type": "application/json" },
    body: JSON.stringify({ edition: settings.edition, tab, auditing, ...body }),
    signal: patient ? null : AbortSignal.timeout(TIMEOUT_MS),
    keepalive,
  }).catch(noReply);
  if (!response.ok) throw new Error(await response.text().catch(noReply));
  return response[read]().catch(noReply);
}

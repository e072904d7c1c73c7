// Requests to the server. Whatever goes wrong becomes a `Trouble` that says so in plain words.
const HEALTH_EVERY = 3000, HEALTH_WITHIN = 3000;  // In milliseconds.

class Trouble extends Error {
  constructor(message, { passes = false, concernsKey = false } = {}) {
    super(message);
    Object.assign(this, { passes, concernsKey });
  }
}

async function ask(text, beside, key, signal) {
  const request = new AbortController();
  const stop = () => request.abort();
  signal.addEventListener("abort", stop);
  const watch = setInterval(() => checkHealth(request), HEALTH_EVERY);
  let response, content;
  try {
    const body = JSON.stringify({ inputs: { ...beside, text: text.toWellFormed() }, parameters: { details: true } });
    response = await fetch(".", { method: "POST", headers: headersFor(key), body, signal: request.signal });
    content = await response.text();
  } catch {
    const { reason } = request.signal;
    throw reason instanceof Trouble ? reason : new Trouble("The server cannot be reached. Is it running?", { passes: true });
  } finally {
    clearInterval(watch);
    signal.removeEventListener("abort", stop);
  }
  const answer = parsed(content);
  if (!response.ok || answer === undefined) throw troubleWith(response, answer, key);
  return answer;
}

// What /info says, or nothing. Any trouble shows when a text is sent.
async function askForInfo(key) {
  try {
    const response = await fetch("info", { cache: "no-store", headers: headersFor(key), signal: AbortSignal.timeout(HEALTH_WITHIN) });
    return response.ok ? await response.json() : undefined;
  } catch {
    return undefined;
  }
}

// A header holds bytes, so the key goes as UTF-8, as it does from curl.
function headersFor(key) {
  const bytes = String.fromCharCode(...new TextEncoder().encode(key));
  return { "Content-Type": "application/json", ...key && { Authorization: `Bearer ${bytes}` } };
}

// A long text may rightly take minutes, but /health always answers within a second.
async function checkHealth(request) {
  try {
    await fetch("health", { cache: "no-store", signal: AbortSignal.timeout(HEALTH_WITHIN) });
  } catch {
    request.abort(new Trouble("The server is not answering.", { passes: true }));
  }
}

function parsed(content) {
  try {
    return JSON.parse(content);
  } catch {
    return undefined;
  }
}

function troubleWith({ status }, answer, key) {
  if (!answer?.error_type) {
    const message = `Something between this page and the server, such as a proxy, answered in its place with status ${status}.`;
    return new Trouble(message, { passes: status >= 500 || [200, 408, 429].includes(status) });
  }
  if (status === 401) {
    const message = key ? "That API key is wrong. Correct it in the box at the top." : "This server needs an API key. Enter it in the box at the top.";
    return new Trouble(message, { concernsKey: true });
  }
  if (status === 429) return new Trouble("The server is busy with other requests.", { passes: true });
  return new Trouble(answer.error, { passes: [408, 503].includes(status) });
}

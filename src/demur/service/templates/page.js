"use strict";
// Users' text only ever goes into textContent, so it is never read as markup.
const element = (id) => document.getElementById(id);
const show = (id, text) => { element(id).textContent = text; };
const PATIENCE_SECONDS = 20;

// The text of a reply. A failure is an Error in plain words, whatever a proxy may have sent.
async function fetched(path, method = "GET", body = undefined) {
  // Built from the origin, since fetch refuses an address that holds a password.
  const address = new URL(path, location.origin + location.pathname);
  const waiting = new AbortController();
  const timer = setTimeout(() => waiting.abort(), 1000 * PATIENCE_SECONDS);
  let reply, text;
  try {
    reply = await fetch(address, {
      method,
      headers: { "Content-Type": "application/json" },
      body: JSON.stringify(body),
      keepalive: method !== "GET",
      signal: waiting.signal,
    });
    text = await reply.text();
  } catch {
    throw new Error(waiting.signal.aborted ? `The service gave no answer in ${PATIENCE_SECONDS} seconds.` : "The service cannot be reached.");
  } finally {
    clearTimeout(timer);
  }
  if (reply.ok) return text;
  const cause = parsed(text)?.detail ?? `The service failed, with status ${reply.status}.`;
  throw Object.assign(new Error(cause), { status: reply.status });
}

async function call(...request) {
  const content = parsed(await fetched(...request));
  if (content === null) throw notOurs();
  return content;
}

function notOurs() {
  return new Error("Something else answered in the service's place, perhaps a sign-in page.");
}

function parsed(text) {
  try {
    return JSON.parse(text);
  } catch {
    return null;
  }
}

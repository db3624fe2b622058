// Calls the API through whichever node answers.

/** How long a call goes on trying nodes after its first failure, in ms. */
const patience = 15_000;
/** How long a node has to give its status before it counts as frozen, in ms. */
const silenceLimit = 6_000;

const peers = document.querySelector("meta[name=peers]")?.getAttribute("content")?.split(" ") ?? [];
const nodes = [...new Set([location.origin, ...peers])].filter(Boolean).map((origin) => ({ origin, calls: new AbortController() }));
let current = 0;

/** The token stays with one tab, and no request carries it unless told to. */
export const token = {
  get: () => sessionStorage.getItem("token"),
  set: (/** @type {string} */ secret) => sessionStorage.setItem("token", secret),
  clear: () => sessionStorage.removeItem("token"),
};

/** A Refusal is an error that a node gave. */
export class Refusal extends Error {
  /** @param {{code: string, error: string}} body */
  constructor(body) {
    super(body.error);
    this.code = body.code;
  }
}

/** @param {unknown} error @param {string[]} codes */
export const refused = (error, ...codes) => error instanceof Refusal && codes.includes(error.code);

/** Returns the origin of the node in use. */
export const serving = () => nodes[current].origin;

/** @param {number} from */
function moveOn(from) {
  if (current === from) current = (from + 1) % nodes.length;
}

/** @param {number} ms */
const sleep = (ms) => new Promise((resolve) => setTimeout(resolve, ms));

/** @param {number} at @param {string} path @param {AbortSignal} signal @param {RequestInit} [init] */
async function attempt(at, path, signal, init) {
  const reply = await fetch(nodes[at].origin + path, {
    ...init,
    headers: { ...init?.headers, Authorization: `Bearer ${token.get()}` },
    signal: AbortSignal.any([signal, nodes[at].calls.signal]),
    credentials: "omit",
    cache: "no-store",
    redirect: "error",
  });
  if (!reply.ok) throw new Refusal(await reply.json());
  return reply;
}

/** @param {unknown} error */
const temporary = (error) => !(error instanceof Refusal) || refused(error, "unavailable", "unknown", "overloaded");

/** @param {string} path @param {AbortSignal} signal @param {RequestInit} [init] */
export async function request(path, signal, init) {
  for (let giveUp = Infinity; ; await sleep(200)) {
    const at = current;
    try {
      return await attempt(at, path, signal, init);
    } catch (error) {
      if (signal.aborted || !temporary(error) || Date.now() > giveUp) throw error;
      giveUp = Math.min(giveUp, Date.now() + patience);
      moveOn(at);
    }
  }
}

/**
 * Asks each node in turn for the status, and so finds the one to use. It breaks
 * off the calls to a node that is silent, and they go to the next.
 * @param {AbortSignal} signal @returns {Promise<import("./types.js").Status>}
 */
export async function status(signal) {
  for (let tries = 1; ; tries++) {
    const at = current;
    try {
      const answer = await (await attempt(at, "/v1/status", AbortSignal.any([signal, AbortSignal.timeout(silenceLimit)]))).json();
      if (answer.stale) moveOn(at);
      return answer;
    } catch (error) {
      if (signal.aborted || !temporary(error)) throw error;
      if (!(error instanceof Refusal)) {
        nodes[at].calls.abort();
        nodes[at].calls = new AbortController();
      }
      moveOn(at);
      if (tries > nodes.length) throw error;
    }
  }
}

/** @param {string} path @param {AbortSignal} signal */
export const get = async (path, signal) => (await request(path, signal)).json();

/** Makes a change that takes effect once, however many nodes it is tried on. @param {string} path @param {object} body */
export async function change(path, body) {
  const headers = { "Content-Type": "application/json", "Idempotency-Key": crypto.randomUUID() };
  return (await request(path, new AbortController().signal, { method: "POST", headers, body: JSON.stringify(body) })).json();
}

/** @param {{name: string}} topology @param {string[]} parts */
export const pathOf = (topology, ...parts) => ["/v1/topologies", ...[topology.name, ...parts].map(encodeURIComponent)].join("/");

/** @param {{name: string}} topology @param {"layout" | "past"} kind */
export const drawingOf = (topology, kind) => `/ui/topologies/${encodeURIComponent(topology.name)}/${kind}`;

/** Yields a reply's lines as they come, several at a time. Stopping early hangs up. @param {Response} reply */
export async function* lines(reply) {
  if (!reply.body) return;
  const reader = reply.body.pipeThrough(new TextDecoderStream()).getReader();
  try {
    for (let rest = "", read; !(read = await reader.read()).done; ) {
      const whole = (rest + read.value).split("\n");
      rest = whole.pop() ?? "";
      yield whole;
    }
  } finally {
    reader.cancel().catch(() => {}); // It fails only if the reply has broken off already.
  }
}

/** Parses the user's JSON, keeping every digit of the integers that a number would round. @param {string} text */
export const parseExact = (text) =>
  JSON.parse(text, (_, v, /** @type {{source: string} | undefined} */ context = undefined) =>
    context && Number.isInteger(v) && !Number.isSafeInteger(v) ? Reflect.get(JSON, "rawJSON")(context.source) : v,
  );

/** Reads up to most rows of JSON Lines. @param {Response} reply @param {number} most */
export async function rows(reply, most) {
  const found = [];
  for await (const some of lines(reply)) {
    found.push(...some.slice(0, most + 1).map(parseExact));
    if (found.length > most) break;
  }
  return { found: found.slice(0, most), more: found.length > most };
}

/**
 * Calls step now, and a second after each has ended, while the tab is in view.
 * @param {AbortSignal} signal @param {() => Promise<void>} step @param {(error: unknown) => void} failed
 */
export async function poll(signal, step, failed) {
  for (let first = true; !signal.aborted; first = false, await sleep(1000)) {
    if (first || !document.hidden) await step().catch((error) => signal.aborted || failed(error));
  }
}

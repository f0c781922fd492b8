// Calls the server. It asks for the key when that is needed, and notices when the server is away.

import { askForKey, storedKey } from "./key.js";

/** @import {Line} from "./types.js" */

/**
 * @typedef {object} CallOptions
 * @property {string} [method] By default GET, or POST with a body.
 * @property {AbortSignal} [signal]
 */

const RETRY_MS = 1500;
const AWAY = "The server does not answer. Check that it is running, then try again.";

/** What `/api/server` last said. */
export const server = { read_only: false, available_memory: 0, most_upload_bytes: 0 };

/** Tells of "lost" when the server stops answering, and of "back" when it answers again. */
export const connection = new EventTarget();
let isAway = false;

/** An error that the server sent, or with the code AWAY its silence. */
export class ApiError extends Error {
  /**
   * @param {string} message
   * @param {string} code
   */
  constructor(message, code) {
    super(message);
    this.code = code;
  }
}

/**
 * Returns a route's JSON reply.
 * @param {string} path
 * @param {object | string} [body] A string or a file is sent as it is.
 * @param {CallOptions} [options]
 * @returns {Promise<any>}
 */
export async function call(path, body, options) {
  const text = await noticingLoss((await send(path, body, options)).text());
  return text ? JSON.parse(text) : null;
}

/**
 * Returns a route's reply as a file.
 * @param {string} path
 * @param {object} body
 */
export async function fetchFile(path, body) {
  return noticingLoss((await send(path, body)).blob());
}

/**
 * Follows a stream of progress, and returns its last line.
 * @param {string} path
 * @param {object} body
 * @param {(line: Line) => void} onLine
 * @param {AbortSignal} [signal]
 * @returns {Promise<any>}
 */
export async function follow(path, body, onLine, signal) {
  const response = await send(path, { ...body, stream: true }, { signal });
  const reader = response.body?.pipeThrough(new TextDecoderStream()).getReader();
  let unfinished = "";
  while (reader) {
    const { value, done } = await noticingLoss(reader.read());
    if (done) break;
    const lines = (unfinished + value).split("\n");
    unfinished = lines.pop() ?? "";
    for (const line of lines.map((text) => JSON.parse(text))) {
      if (line.error) throw new ApiError(line.error, line.code);
      if (line.status === "success") return line;
      onLine(line);
    }
  }
  throw lost();
}

export async function refreshServer() {
  Object.assign(server, await call("api/server"));
}

/**
 * @param {string} path
 * @param {object | string} [body]
 * @param {CallOptions} [options]
 * @returns {Promise<Response>}
 */
async function send(path, body, { method = body ? "POST" : "GET", signal } = {}) {
  const isRaw = typeof body === "string" || body instanceof Blob;
  const data = isRaw ? body : JSON.stringify(body);
  for (;;) {
    const key = storedKey();
    // Behind a proxy, this tells the server that the request is its own page's.
    const headers = { "x-ollaya-page": "1", ...(key && { authorization: `Bearer ${key}` }) };
    const response = await noticingLoss(fetch(path, { method, body: data, headers, signal }));
    if (response.ok) return response;
    if (response.status !== 401) throw await errorOf(response);
    // Another request may have asked for it meanwhile.
    if (key === storedKey()) await askForKey();
  }
}

/** @param {Response} response */
async function errorOf(response) {
  const body = await response.json().catch(() => null);
  if (body?.error) return new ApiError(body.error, body.code);
  // Only a proxy answers without JSON.
  if (response.status >= 502) return lost();
  return new ApiError(`A proxy refused the request, with the status ${response.status}.`, "PROXY");
}

/**
 * @template T
 * @param {Promise<T>} transfer
 */
async function noticingLoss(transfer) {
  try {
    return await transfer;
  } catch (error) {
    throw error instanceof TypeError ? lost() : error;
  }
}

function lost() {
  if (!isAway) waitForServer();
  return new ApiError(AWAY, "AWAY");
}

async function waitForServer() {
  isAway = true;
  connection.dispatchEvent(new Event("lost"));
  while (isAway) {
    await new Promise((resolve) => setTimeout(resolve, RETRY_MS));
    isAway = await refreshServer().then(
      () => false,
      () => true,
    );
  }
  connection.dispatchEvent(new Event("back"));
}

// The first script of each run. It takes the host function out of the code's reach, names the globals,
// and returns the function by which run.go gives it turns. Each other file is a part: a function
// that is given this one's helpers and returns its exports, and is loaded at its first use.
(() => {
  const host = globalThis.host;
  delete globalThis.host;

  const parts = {};
  const part = (name) => (parts[name] ??= load(name)({ host, part, call, fail, parse, stringify }));
  function load(name) {
    host("part", name);
    const loaded = globalThis.__part;
    delete globalThis.__part;
    return loaded;
  }

  const globals = {
    console: "console",
    setTimeout: "timers", setInterval: "timers", clearTimeout: "timers", clearInterval: "timers", queueMicrotask: "timers",
    fetch: "fetch", Headers: "headers", AbortController: "abort", AbortSignal: "abort",
    URL: "url", URLSearchParams: "url",
    TextEncoder: "text", TextDecoder: "text", atob: "text", btoa: "text",
    crypto: "crypto",
  };
  for (const name in globals) {
    const set = (value) => Object.defineProperty(globalThis, name, { value, writable: true, configurable: true })[name];
    Object.defineProperty(globalThis, name, { get: () => set(part(globals[name])[name]), set, configurable: true });
  }

  // JSON in which numbers keep their digits: one that a double cannot hold is read as a BigInt, or if it has a fraction as text.
  BigInt.prototype.toJSON = function () { return JSON.rawJSON(String(this)); };
  const stringify = JSON.stringify;
  const parse = (text) => JSON.parse(text, /[\d.]{16}/.test(text) ? keepDigits : undefined);
  function keepDigits(_, value, { source }) {
    if (typeof value !== "number") return value;
    if (/^-?\d+$/.test(source)) return Number.isSafeInteger(value) ? value : BigInt(source);
    const digits = (number) => number.replace(/e.*|\D/gi, "").replace(/^0+|0+$/g, "");
    return digits(source) === digits(String(value)) ? value : source;
  }

  // call asks the node, and gives {value, body}. If that refuses, site is thrown: an error that was made where the code asked.
  const calls = new Map();
  let lastCall = 0;
  const call = (operation, request, site, signal) => new Promise((resolve, reject) => {
    const id = ++lastCall;
    host("call", String(id), operation, request);
    calls.set(id, { resolve, reject, site });
    signal?.addEventListener("abort", () => calls.has(id) && host("abort", String(id)));
  });

  // A Verdict is an error by which the code chooses how its attempt ends. It may be thrown or returned.
  class Verdict extends Error {
    constructor(how, message, wait) {
      Object.assign(super(message instanceof Error ? message.message : message), { how, wait });
    }
  }

  function fail(thrown) {
    const { how = "threw", wait } = thrown instanceof Verdict ? thrown : {};
    const error = thrown instanceof Verdict ? thrown.message : thrown instanceof Error ? String(thrown) : part("console").format([thrown]);
    host("end", stringify({ how, error: error.slice(0, 32768), stack: String(thrown?.stack ?? "").slice(0, 8192), wait: wait?.toString() }));
  }

  async function start(module, { task, payload, secrets }) {
    let main;
    await module((exported) => (main = exported));
    if (typeof main !== "function") throw new TypeError("the default export is not a function");
    const result = await main({ ...task, payload: parse(payload || "null") }, {
      secrets,
      sql: (strings, ...values) => part("database").sql(strings, values),
      schedule: (task) => part("database").schedule(task),
      cancel: (key) => part("database").cancel(key),
      progress: (percent, message = "") => void host("progress", stringify({ percent: Number(percent), message: String(message) })),
      fatal: (message) => new Verdict("fatal", message),
      retryAfter: (wait, message) => new Verdict("threw", message, wait ?? "none"),
      later: (wait) => new Verdict("later", "", wait ?? "none"),
    });
    if (result instanceof Verdict) throw result;
    await parts.database?.drain();
    parts.fetch?.warnOfOpen();
    const text = stringify(result);
    if (text?.length > 65536) throw new RangeError("result: is over the limit of 64 KiB");
    host("end", stringify({ how: "returned", result: text }));
  }

  return (turn, ...args) => {
    if (turn === "start") start(args[0], JSON.parse(args[1])).catch(fail);
    if (turn === "wait") return parts.timers?.wait();
    if (turn === "timer") parts.timers.fire();
    if (turn === "answer") {
      const [id, done, text, body] = args;
      const { resolve, reject, site } = calls.get(id);
      calls.delete(id);
      if (done) resolve({ value: JSON.parse(text), body });
      else reject(Object.assign(site, { message: text }));
    }
  };
})();

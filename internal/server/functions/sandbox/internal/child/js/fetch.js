// fetch, which the node makes. A reply comes whole.
({ host, part, call, parse, stringify }) => {
  const { Headers } = part("headers");
  const maxOpen = 16;
  const waiting = []; // for one of those to end
  let [open, unsettled] = [0, 0];

  class Response {
    #body;
    #charset; // If it is set, the body is in base64, and otherwise it is text.

    constructor({ status, statusText, url, redirected, headers, charset }, body) {
      Object.assign(this, { status, statusText, url, redirected, ok: status >= 200 && status < 300, headers: new Headers(headers) });
      [this.#body, this.#charset] = [body, charset];
    }

    async text() { return this.#charset ? host("decode", this.#charset, this.#body) : this.#body; }
    async json() { return parse(this.#charset ? await this.text() : this.#body); }
    async bytes() { return this.#charset ? Uint8Array.fromBase64(this.#body) : part("text").encode(this.#body); }
    async arrayBuffer() { return (await this.bytes()).buffer; }
    clone() { return this; }
  }

  // contentOf returns a body as the node takes it, with the type that it implies.
  function contentOf(body) {
    if (body === undefined || body === null) return [{}];
    if (typeof body === "string") return [{ text: body }, "text/plain;charset=UTF-8"];
    if (ArrayBuffer.isView(body) || body instanceof ArrayBuffer) return [{ bytes: part("text").bytesOf(body).toBase64() }];
    if (body instanceof part("url").URLSearchParams) return [{ text: String(body) }, "application/x-www-form-urlencoded;charset=UTF-8"];
    throw new TypeError("fetch: the body must be text, bytes or URLSearchParams: for JSON, use JSON.stringify");
  }

  async function send(request, signal, site) {
    if (open === maxOpen) await new Promise((resolve) => waiting.push(resolve));
    else open++;
    try {
      signal?.throwIfAborted();
      const { value, body } = await call("fetch", stringify(request), site, signal);
      return new Response(value, body);
    } finally {
      if (waiting.length) waiting.shift()();
      else open--;
    }
  }

  async function fetch(url, options) {
    const { method = "GET", body, redirect = "follow", signal } = options ?? {};
    const [headers, [content, type]] = [new Headers(options?.headers), contentOf(body)];
    if (type && !headers.has("content-type")) headers.set("content-type", type);
    const sent = send({ url: String(url), method: String(method), headers: [...headers], redirect: String(redirect), ...content }, signal, new TypeError());
    unsettled++;
    return new Promise((resolve, reject) => {
      signal?.addEventListener("abort", () => reject(signal.reason));
      sent.then(resolve, reject);
    }).finally(() => unsettled--);
  }

  function warnOfOpen() {
    if (unsettled) host("log", "WARN", `the function returned without awaiting ${unsettled} of its requests, which are cancelled`);
  }

  return { fetch, warnOfOpen };
};

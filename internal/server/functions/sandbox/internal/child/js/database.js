// sql, schedule and cancel, which the node makes in the attempt's transaction, one at a time and in order.
({ call, parse, stringify }) => {
  let last = Promise.resolve();
  let draining = false;
  const unseen = new Map(); // the error of each statement that has failed without the code's awaiting it

  // inTurn returns a promise of its own making, to see whether the code ever looks at it.
  function inTurn(operation, request, read) {
    const [text, site] = [stringify(request), new Error()];
    const done = last.then(() => call(operation, text, site)).then(({ value }) => read(value));
    let awaited = false;
    last = done.catch((error) => (awaited && !draining) || unseen.set(done, error));
    const watch = (method) => (...args) => {
      awaited = true;
      if (!draining) unseen.delete(done);
      return done[method](...args);
    };
    return { then: watch("then"), catch: watch("catch"), finally: watch("finally") };
  }

  // drain waits for the statements that the function has left behind. None may fail unnoticed.
  async function drain() {
    draining = true;
    for (let awaited; awaited !== last; ) await (awaited = last);
    for (const error of unseen.values()) throw error;
  }

  // textOf writes a value as PostgreSQL reads it.
  function textOf(value, number) {
    if (value === undefined || typeof value === "function" || typeof value === "symbol" || typeof value?.then === "function") {
      throw new TypeError(`sql: value ${number} is ${value?.then ? "a promise or another statement" : typeof value}: give null for none`);
    }
    if (typeof value !== "object") return String(value);
    if (value instanceof Date) return value.toISOString();
    if (value instanceof Uint8Array) return `\\x${value.toHex()}`;
    return value && stringify(value);
  }

  function arrayOf(items, number) {
    const quoted = (text) => (text === null ? "NULL" : `"${text.replace(/["\\]/g, "\\$&")}"`);
    return `{${items.map((item) => (Array.isArray(item) ? arrayOf(item, number) : quoted(textOf(item, number))))}}`;
  }

  // How the text of each form of column is read. Any other stays text, as a numeric does.
  const readers = {
    number: Number,
    bigint: (text) => (Number.isSafeInteger(Number(text)) ? Number(text) : BigInt(text)),
    boolean: (text) => text === "t",
    json: parse,
    bytes: (text) => Uint8Array.fromHex(text.slice(2)),
    instant: (text) => (/^\d{4}-.*\d$/.test(text) ? new Date(text.replace(" ", "T").replace(/[+-]\d\d$/, "$&:00")) : text),
  };

  function rowsOf({ columns, rows, count }) {
    const read = (form, cell) => (Array.isArray(cell) ? cell.map((item) => read(form, item)) : cell === null ? null : (readers[form] ?? String)(cell));
    const objects = rows.map((row) => Object.fromEntries(columns.map(({ name, form }, i) => [name, read(form, row[i])])));
    return Object.defineProperty(objects, "count", { value: count });
  }

  function sql(strings, values) {
    if (!Array.isArray(strings?.raw)) throw new TypeError("sql is a tag, so that values are always parameters: write sql`… ${value}`, with no brackets");
    // An escape that JavaScript does not know, such as \1, leaves only the raw text.
    const text = strings.map((piece, i) => (i ? `$${i}` : "") + (piece ?? strings.raw[i])).join("");
    const parameters = values.map((value, i) => ({ text: textOf(value, i + 1), array: Array.isArray(value) ? arrayOf(value, i + 1) : undefined }));
    return inTurn("sql", { text, parameters }, rowsOf);
  }

  const same = (value) => value;
  return {
    sql,
    schedule: (task) => inTurn("schedule", task ?? null, same),
    cancel: (key) => inTurn("cancel", key ?? null, same),
    drain,
  };
};

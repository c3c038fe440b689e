// Headers. The node checks the names and values when they are sent.
() => {
  const fold = (name) => String(name).toLowerCase();

  class Headers {
    #values = new Map();

    constructor(init) {
      for (const [name, value] of init?.[Symbol.iterator] ? init : Object.entries(init ?? {})) this.append(name, value);
    }

    append(name, value) { this.#values.set(fold(name), [...(this.#values.get(fold(name)) ?? []), String(value).trim()]); }
    set(name, value) { this.#values.set(fold(name), [String(value).trim()]); }
    delete(name) { this.#values.delete(fold(name)); }
    get(name) { return this.#values.get(fold(name))?.join(", ") ?? null; }
    getSetCookie() { return [...(this.#values.get("set-cookie") ?? [])]; }
    has(name) { return this.#values.has(fold(name)); }
    keys() { return [...this.#values.keys()].sort().values(); }
    values() { return this.keys().map((name) => this.get(name)); }
    entries() { return this.keys().map((name) => [name, this.get(name)]); }
    forEach(callback, self) { for (const [name, value] of this) callback.call(self, value, name, this); }
    [Symbol.iterator]() { return this.entries(); }
  }

  return { Headers };
};

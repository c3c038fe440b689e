// AbortController and AbortSignal, as far as fetch needs them.
({ part }) => {
  const named = (name, message) => Object.assign(new Error(message), { name });
  let abort;

  class AbortSignal {
    #listeners = new Set();
    aborted = false;
    reason;

    static {
      abort = (signal, reason) => {
        if (signal.aborted) return;
        Object.assign(signal, { aborted: true, reason });
        for (const listener of signal.#listeners) listener({ type: "abort", target: signal });
      };
    }

    static timeout(milliseconds) {
      const [signal, reason] = [new AbortSignal(), named("TimeoutError", `no answer came within ${milliseconds} ms`)];
      part("timers").setTimeout(abort, milliseconds, signal, reason);
      return signal;
    }

    addEventListener(_, listener) { this.#listeners.add(listener); }
    removeEventListener(_, listener) { this.#listeners.delete(listener); }
    throwIfAborted() { if (this.aborted) throw this.reason; }
  }

  class AbortController {
    signal = new AbortSignal();
    abort(reason = named("AbortError", "the operation was aborted")) { abort(this.signal, reason); }
  }

  return { AbortController, AbortSignal };
};

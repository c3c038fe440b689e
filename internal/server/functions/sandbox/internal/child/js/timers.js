// setTimeout and its kin. The run's loop asks how long to wait, and then has one timer fired.
({ fail }) => {
  const now = Date.now;
  const live = new Set();
  const queue = []; // the latest first
  let lastID = 0;

  function enqueue(timer) {
    timer.at = now() + timer.delay + Math.sign(timer.delay); // The clock is cut to the millisecond, and none may be early.
    let [low, high] = [0, queue.length];
    while (low < high) {
      const middle = (low + high) >> 1;
      if (queue[middle].at > timer.at) low = middle + 1;
      else high = middle;
    }
    queue.splice(low, 0, timer);
  }

  const setter = (repeats) => (callback, delay, ...args) => {
    if (typeof callback !== "function") throw new TypeError("a timer needs a function");
    live.add(++lastID);
    enqueue({ id: lastID, callback, args, repeats, delay: Math.min(Math.max(Math.ceil(delay) || 0, 0), 2 ** 30) });
    return lastID;
  };
  const clear = (id) => void live.delete(id);

  return {
    setTimeout: setter(false), setInterval: setter(true), clearTimeout: clear, clearInterval: clear,
    queueMicrotask: (callback) => void Promise.resolve().then(callback).catch(fail),

    // wait gives the milliseconds until the next timer, or undefined if there is none.
    wait() {
      while (queue.length && !live.has(queue.at(-1).id)) queue.pop();
      return queue.length ? Math.max(queue.at(-1).at - now(), 0) | 0 : undefined;
    },

    fire() {
      const timer = queue.pop();
      if (timer.repeats) enqueue(timer);
      else live.delete(timer.id);
      (async () => timer.callback(...timer.args))().catch(fail);
    },
  };
};

// The peers from npm, speaking the line protocol of peers.go.
import http from "node:http";
import readline from "node:readline";

const agent = new http.Agent({ keepAlive: true });

const callBack = ({ url, id }) =>
  new Promise((resolve, reject) =>
    http
      .request(url, { method: "POST", agent, headers: { "content-type": "application/json" } }, (reply) => reply.resume().on("end", resolve))
      .on("error", reject)
      .end(JSON.stringify({ id })),
  );

const peers = {
  async "graphile-worker"() {
    const { run, makeWorkerUtils, Logger } = await import("graphile-worker");
    const options = { connectionString: process.env.DATABASE_URL, logger: new Logger(() => () => {}) };
    await run({
      ...options,
      concurrency: 100,
      taskList: { call: callBack },
      preset: { worker: { localQueue: { size: 500 }, completeJobBatchDelay: 0, failJobBatchDelay: 0 } },
    });
    const utils = await makeWorkerUtils(options);
    const add = (tasks, due) =>
      utils.addJobs(tasks.map((task) => ({ identifier: "call", payload: task, jobKey: `t${task.id}`, runAt: new Date(due) })));
    return { add, move: (task, due) => add([task], due) };
  },

  async bullmq() {
    const { Queue, Worker } = await import("bullmq");
    const [host, port] = process.env.REDIS_ADDRESS.split(":");
    const connection = { host, port: Number(port) };
    const queue = new Queue("call", { connection });
    await new Worker("call", (job) => callBack(job.data), { connection, concurrency: 100 }).waitUntilReady();
    return {
      add(tasks, due) {
        const timestamp = Date.now();
        return queue.addBulk(tasks.map((task) => ({ name: "call", data: task, opts: { jobId: `t${task.id}`, timestamp, delay: due - timestamp } })));
      },
      move: async (task, due) => (await queue.getJob(`t${task.id}`)).changeDelay(due - Date.now()),
    };
  },
};

const peer = await peers[process.argv[2]]();
const urls = new Map();
console.log("ready");

readline.createInterface({ input: process.stdin }).on("line", async (line) => {
  const { serial, url, first, count, due } = JSON.parse(line);
  if (url === "") {
    await peer.move({ id: first, url: urls.get(first) }, due);
  } else {
    urls.set(first, url);
    for (let from = first; from < first + count; from += 1000) {
      const length = Math.min(1000, first + count - from);
      await peer.add(Array.from({ length }, (_, i) => ({ id: from + i, url })), due);
    }
  }
  console.log(serial);
});

import createClient from "openapi-fetch";
import type { paths } from "./duetime.js";

declare const process: { env: Record<string, string> };
const { DUETIME_URL, DUETIME_TOKEN, CALLBACK_URL } = process.env;
const api = createClient<paths>({ baseUrl: DUETIME_URL, headers: { Authorization: `Bearer ${DUETIME_TOKEN}` } });

const params = { path: { key: "订单/50%" } };
const added = await api.POST("/v1/tasks", { body: { key: params.path.key, url: CALLBACK_URL, payload: { id: 42 }, delay: "1h" } });
console.log(added.response.status, added.data?.state, added.data?.created);

const moved = await api.PATCH("/v1/tasks/{key}", { params, body: { run_at: new Date(Date.now() + 864e5).toISOString() } });
console.log(moved.data!.run_at > added.data!.run_at);

const page = await api.GET("/v1/tasks", { params: { query: { state: "pending", limit: 10 } } });
console.log(page.data?.items.map((task) => task.key).join(), page.data?.next_cursor);

const missing = await api.DELETE("/v1/tasks/{key}", { params: { path: { key: "none" } } });
console.log(missing.error?.status);

const schedule = await api.PUT("/v1/schedules/{name}", {
  params: { path: { name: "sweep" } },
  body: { cron: "0 9 * * *", shards: "nodes", paused: true, task: { url: CALLBACK_URL } },
});
console.log(schedule.data?.paused, schedule.data?.next_at);

await api.PUT("/v1/products/{sku}", { params: { path: { sku: "tea" } }, body: { stock: 3, price_cents: 450 } });
const order = await api.POST("/v1/orders", { body: { items: [{ sku: "tea", quantity: 2 }] } });
const paid = await api.POST("/v1/orders/{id}/pay", { params: { path: { id: order.data!.id } } });
console.log(paid.data?.state, paid.data?.total_cents);

await api.POST("/v1/tasks/{key}/run", { params });

// Never called: the types must be tight enough to refuse these.
export function mistakes() {
  // @ts-expect-error There is no such state.
  api.GET("/v1/tasks", { params: { query: { state: "done" } } });
  // @ts-expect-error A priority is a number.
  api.POST("/v1/tasks", { body: { url: CALLBACK_URL, priority: "high" } });
  // @ts-expect-error A task may have no group.
  added.data!.group.length;
}

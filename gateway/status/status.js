// Polls /state and shows it. Names come from files and upstreams, so they are only ever set as text.

import { SECONDS, plot } from "./plot.js";

const find = (selector, within = document) => within.querySelector(selector);
const TONES = { CLOSED: "good", UP: "good", HALF_OPEN: "warn", FORCED_CLOSED: "warn", DRAINED: "warn" };
const toneOf = (state) => TONES[state] ?? "bad";
const words = (state) => state.toLowerCase().replaceAll("_", " ");
const milliseconds = (ms) => (ms >= 1000 ? `${+(ms / 1000).toPrecision(2)} s` : `${+ms.toPrecision(2)} ms`);

function element(tag, text, className = "") {
  return Object.assign(document.createElement(tag), { textContent: text, className });
}

function badge(state, label = "") {
  return element("span", `${label} ${words(state)}`.trim(), `badge ${toneOf(state)}`);
}

/** Keeps one node for each item, so that a button stays under the pointer between polls. */
function showEach(parent, template, items, show) {
  const nodes = new Map([...parent.querySelectorAll(":scope > [data-name]")].map((node) => [node.dataset.name, node]));
  for (const item of items) {
    const node = nodes.get(item.name) ?? parent.appendChild(find(template).content.firstElementChild.cloneNode(true));
    nodes.delete(item.name);
    node.dataset.name = item.name;
    show(node, item);
  }
  nodes.forEach((gone) => gone.remove());
}

function showReplica(node, replica) {
  find("code", node).textContent = replica.name.slice(replica.name.indexOf("@") + 1);
  const health = replica.healthy === null ? [] : [badge(replica.healthy ? "UP" : "DOWN")];
  const avoided = [replica.avoided, replica.drained && "DRAINED"].filter(Boolean).map((state) => badge(state));
  const breaker = replica.breaker ? [badge(replica.breaker.state, "breaker")] : [];
  find(".states", node).replaceChildren(...health, ...avoided, ...breaker);
  find(".controls", node).hidden = !replica.breaker;
  const own = replica.own_breakers.map(({ name, state }) => badge(state, `${name}:`));
  const routes = replica.route_breakers.map(({ route, breaker }) => badge(breaker.state, `${route}:`));
  find(".others", node).replaceChildren(...routes, ...(own.length ? ["Its own breakers", ...own] : []));
}

/** What is wrong with an upstream, if anything: a tone and a few words. */
function trouble({ name, replicas }) {
  const out = replicas.filter(
    ({ healthy, avoided, drained, breaker }) => healthy === false || avoided || drained || toneOf(breaker?.state ?? "CLOSED") === "bad",
  );
  if (out.length === replicas.length) return ["bad", `${name} is unavailable`];
  if (out.length) return ["warn", `${name} has ${out.length} of ${replicas.length} replicas out`];
  const route = replicas.flatMap((replica) => replica.route_breakers).find(({ breaker }) => breaker.state !== "FORCED_CLOSED");
  if (route) return ["warn", `${name} is failing ${route.route}`];
  const own = replicas.flatMap((replica) => replica.own_breakers).find(({ state }) => state !== "CLOSED");
  return own && ["warn", `${name} has its ${own.name} breaker ${words(own.state)}`];
}

function showUpstream(node, upstream) {
  find("h2", node).textContent = upstream.name;
  node.className = `row upstream ${trouble(upstream)?.[0] ?? ""}`;
  showEach(find(".replicas", node), "#replica", upstream.replicas, showReplica);

  const seconds = upstream.seconds.slice(-SECONDS);
  const series = (field, key, filled) => ({
    values: seconds.map((second) => second[field]),
    color: getComputedStyle(find(`.key.${key}`)).color,
    filled,
  });
  const { calls, errors, p50_ms, p99_ms } = seconds.at(-1) ?? {};
  const failing = errors ? `, ${Math.min(100, Math.round((100 * errors) / calls))}% errors` : "";
  find(".traffic figcaption", node).textContent = calls ? `${calls.toLocaleString()}/s${failing}` : "idle";
  find(".latency figcaption", node).textContent = calls ? `${milliseconds(p50_ms)}, p99 ${milliseconds(p99_ms)}` : "";
  plot(find(".traffic canvas", node), [series("calls", "p50", true), series("errors", "errors", true)], (top) => top.toLocaleString());
  plot(find(".latency canvas", node), [series("p99_ms", "p99"), series("p50_ms", "p50")], milliseconds);
}

function change({ at, name, from, to }) {
  const item = element("li", "");
  item.append(element("code", name), element("time", new Date(at).toLocaleTimeString("en-GB")), `${words(from)} → `, badge(to));
  return item;
}

function failure({ at, request_id, method, path, status, cause, attempts }) {
  const item = element("li", "");
  const tried = attempts.map(({ replica, outcome }) => element("div", `${replica}: ${outcome}`));
  const time = element("time", new Date(at).toLocaleTimeString("en-GB"));
  item.append(time, element("code", `${status} ${method} ${path}`), element("div", cause), ...tried, element("div", `Request ${request_id}`));
  return item;
}

/** The list is redrawn only when it changes, so that a request id can be selected and copied. */
function showFailures(failures) {
  const list = find("#failures");
  const newest = JSON.stringify(failures[0] ?? null);
  if (list.dataset.newest !== newest) list.replaceChildren(...failures.map(failure));
  list.dataset.newest = newest;
}

function showVerdict(tone, verdict, causes) {
  Object.assign(find("#verdict"), { textContent: verdict, className: `badge ${tone}` });
  find("#causes").textContent = causes;
}

function notify(text) {
  Object.assign(find("#notice"), { textContent: text, hidden: !text });
}

function show(state) {
  const troubles = state.upstreams.map(trouble).filter(Boolean);
  const tone = ["bad", "warn"].find((worst) => troubles.some(([tone]) => tone === worst)) ?? "good";
  const causes = troubles.map(([, cause]) => cause).join(" · ") || `${state.upstreams.length} upstreams, ${state.routes} routes`;
  showVerdict(tone, { good: "All healthy", warn: "Degraded", bad: "Outage" }[tone], causes);
  showEach(find("#upstreams"), "#upstream", state.upstreams, showUpstream);
  find("#changes").replaceChildren(...state.changes.map(change));
  showFailures(state.failures);
  find("#token").hidden = state.controls !== "token";
  document.querySelectorAll("button").forEach((button) => (button.disabled = state.controls === "off"));
  if (state.controls === "off") notify("The buttons are off: this listener is not on loopback, and no admin token is set.");
}

async function refresh() {
  try {
    const response = await fetch("state", { signal: AbortSignal.timeout(3000) });
    const state = await response.json();
    if (!response.ok) throw new Error(state.detail);
    show(state);
    document.body.classList.remove("stale");
  } catch (error) {
    showVerdict("bad", "No answer from the gateway", error.message);
    document.body.classList.add("stale");
  }
}

async function control(path, body) {
  try {
    const headers = { "content-type": "application/json", authorization: `Bearer ${find("#token input").value}` };
    const response = await fetch(path, { method: "POST", headers, body: JSON.stringify(body) });
    notify(response.ok ? (body ? "" : "The file was reloaded.") : (await response.json()).detail);
  } catch (error) {
    notify(error.message);
  }
  await refresh();
}

find("#reload").addEventListener("click", () => control("reload"));
find("#upstreams").addEventListener("click", ({ target }) => {
  if (target.matches("button")) control("breakers", { name: target.closest(".replica").dataset.name, action: target.value });
});

for (;;) {
  await refresh();
  await new Promise((resume) => setTimeout(resume, 1000));
}

// Polls the scheduler, and hands the answers to the parts of the page.

import { h, heading, show } from "./dom.js";
import { Explanation } from "./explanation.js";
import { gangDetail, gangs } from "./gangs.js";
import { HeatMap } from "./heat-map.js";
import { boundPods, foundPods, pendingPods, waitingPods } from "./lists.js";
import { arrange, nodeControls, nodeDetail } from "./nodes.js";
import { CLOSED, KINDS, address, link, place } from "./place.js";
import { podDetail } from "./pod.js";
import { quotas } from "./quotas.js";
import { reservationDetail, reservations } from "./reservations.js";
import { Status } from "./status.js";

const PAUSE = 2000;
const TIMEOUT = 15_000;
const PAUSE_FACTOR = 5; // times a poll's duration, so that slow polls are rare
const DETAILS = {
  pod: podDetail,
  node: nodeDetail,
  gang: gangDetail,
  reservation: reservationDetail,
};

const part = (id) => document.getElementById(id);
const go = (changes) => (location.hash = address(changes));
const heatMap = new HeatMap(part("heat-map"), part("readout"), (node) => go({ ...CLOSED, node }));
const status = new Status(part("status"), part("age"), part("notices"));
const explanation = new Explanation(get, () => draw());

let timer;
let polling = new AbortController();
let draw; // redraws the latest answers, after a status or an explanation arrives
let opened; // identifies the object in the details panel
let opener; // restores the keyboard focus when the panel closes

async function get(name, query, signal) {
  const reply = await fetch(`page/data/${name}?${new URLSearchParams(query)}`, { signal });
  if (!reply.ok) throw new Error(`it answered ${reply.status} for the ${name}`);
  const answer = await reply.json();
  signal.throwIfAborted();
  return answer;
}

async function poll() {
  clearTimeout(timer);
  polling.abort(); // or a late answer could draw what the address no longer asks for
  if (document.hidden) return;
  const { signal } = (polling = new AbortController());
  const [askedAt, limited] = [Date.now(), AbortSignal.any([signal, AbortSignal.timeout(TIMEOUT)])];
  let pause = PAUSE;
  try {
    const [latest, took] = await Promise.all([get("status", {}, limited), refresh(limited)]);
    pause = Math.max(PAUSE, Math.min(PAUSE_FACTOR * took, TIMEOUT));
    status.answered(latest, askedAt, pause);
    draw();
  } catch (error) {
    if (!signal.aborted) status.failed(error);
  }
  if (!signal.aborted) timer = setTimeout(poll, pause);
}

/** Fetches and draws the page's data. Returns how many milliseconds the requests took. */
async function refresh(signal) {
  const [here, started] = [place(), performance.now()];
  const kind = KINDS.find((each) => here[each]);
  const [overview, columns, detail] = await Promise.all(
    ["overview", "heat_map", kind].map((name) => name && get(name, here, signal)),
  );
  const took = performance.now() - started;
  const nodes = arrange(columns, here);
  show(part("node-controls"), nodeControls(nodes, columns, here));
  heatMap.show(nodes, columns.resource, here.node ?? detail?.pod?.node ?? detail?.nodeName);
  draw = () => drawParts(overview, here, kind, detail);
  draw();
  return took;
}

function drawParts(overview, here, kind, detail) {
  const { profiles } = overview;
  const context = { ...here, profiles, explanation, isStandby: status.isStandby };
  const sections = {
    found: foundPods,
    pending: pendingPods,
    quotas,
    gangs,
    reservations,
    waiting: waitingPods,
    bound: boundPods,
  };
  show(part("profiles"), `schedulerName: ${profiles.join(", ")}`);
  for (const [name, render] of Object.entries(sections)) {
    const list = overview[name];
    const hasNoMatch = here.find && name !== "found" && (list?.count ?? list?.length) === 0;
    if (list) show(part(name), render(list, context));
    part(name).hidden = !list || Boolean(hasNoMatch);
  }
  showDetail(kind, detail, context);
}

function showDetail(kind, data, context) {
  const [panel, before, name] = [part("detail"), opened, context[kind]];
  opened = kind ? `${kind} ${name} ${context.uid}` : "";
  if (opened !== before) explanation.forget();
  document.title = kind ? `${name} · Berth` : "Berth";
  if (kind) {
    const what = data?.kind && data.kind !== "Pod" ? `stand-in of ${data.kind}` : kind;
    const title = h("div", { class: "spread" }, heading(name, what), link("Close", CLOSED));
    const failure = data?.error && h("p", { class: "bad" }, data.error);
    show(panel, title, failure || DETAILS[kind](data, context));
  }
  panel.hidden = !kind;
  if (before === undefined || before === opened) return;
  if (!kind) return opener?.();
  if (!panel.contains(document.activeElement)) opener = focusRestorer(document.activeElement);
  panel.scrollTop = 0;
  panel.focus();
}

/** Returns a function that focuses the element, or its replacement after a redraw. */
function focusRestorer(element) {
  const section = element.closest("section");
  return () => {
    const twin = [...(section?.querySelectorAll("a") ?? [])].find((a) => a.text === element.text);
    (element.isConnected ? element : (twin ?? section))?.focus();
  };
}

function follow() {
  part("find").value = place().find ?? "";
  poll();
}

part("find").addEventListener("input", ({ target }) => {
  history.replaceState(null, "", address({ find: target.value.trim() }));
  clearTimeout(timer);
  polling.abort();
  timer = setTimeout(poll, 150);
});
part("detail").addEventListener("click", ({ target }) => {
  if (target.matches(".explain")) explanation.ask();
});
document.addEventListener("keydown", (event) => {
  if (event.target === part("find") || event.ctrlKey || event.metaKey) return;
  if (event.key === "Escape" && opened) go(CLOSED);
  if (event.key === "/") {
    event.preventDefault();
    part("find").select();
  }
});
document.addEventListener("visibilitychange", poll);
window.addEventListener("hashchange", follow);
follow();

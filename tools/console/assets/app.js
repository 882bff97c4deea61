// @ts-check
// Keeps the page up to date: what is shown follows from the address and the master's answers.

import { ask, Refusal } from "./api.js";
import { clients } from "./clients.js";
import { box, el, patch } from "./dom.js";
import { files, pathForm } from "./files.js";
import { overview } from "./overview.js";
import { quotas, snapshots } from "./sharing.js";
import { badge, card, empty, notice, prose } from "./widgets.js";

const pollMillis = 2000;
const maxSamples = 1800;
// A page's own data is asked for less often, since some of it makes work for every client.
const pageMillis = 5000;

/** @type {Record<string, ((data: any, query: URLSearchParams) => Element[]) | undefined>} */
const pages = { overview: undefined, clients, files, snapshots, quotas };

/**
 * @type {{cluster?: import("./api.js").Cluster, samples: import("./api.js").Sample[], trouble?: Refusal, cursor?: number,
 *   page?: {hash: string, asked: number, data?: unknown, refusal?: Refusal}}}
 */
const state = { samples: [] };

/** The query stays encoded, since a path need not be UTF-8. @returns {{name: string, query: string}} */
function route() {
  const [name, query = ""] = location.hash.slice(1).split("?");
  return { name: Object.hasOwn(pages, name) ? name : "overview", query };
}

/** @returns {Element} */
function header() {
  return box("header.top", box("div.inner",
    el("a.brand", { href: "#overview" }, el("img", { src: "icon.svg", alt: "" }), "dfs"),
    box("nav.tabs", Object.keys(pages).map((name) => el("a", { href: `#${name}`, "aria-current": String(name === route().name) }, name))),
    box("div.session", state.trouble ? badge("unreachable") : state.cluster && badge(state.cluster.health), box("button.logout", "Log out"))));
}

/** @returns {Element[]} */
function content() {
  const { name, query } = route();
  const show = pages[name];
  if (!show) return state.cluster ? overview(state.cluster, state.samples, new URLSearchParams(query), state.cursor) : [];
  if (state.page?.refusal) return [card("Cannot show this", name === "files" && pathForm(), box("p.empty", state.page.refusal.message))];
  return state.page?.data ? show(state.page.data, new URLSearchParams(query)) : [empty("Loading…")];
}

/** @returns {Element[]} */
function screen() {
  if (state.trouble?.status === 401) {
    return [box("main.login", box("section.card", el("img", { src: "icon.svg", alt: "" }), box("h1", "Log in to dfs"),
      box("p", prose("Run `dfs console` on a machine that has the cluster key, and open the link that it prints."))))];
  }
  const advice = "What is shown may be out of date. A majority of the masters must be up and reach each other; `dfs status` asks them all.";
  return [header(), box("main", state.trouble && notice({ severity: "critical", problem: state.trouble.message, advice }), content())];
}

/** @returns {void} */
function render() {
  patch(/** @type {Element} */ (document.getElementById("app")), el("div", { id: "app" }, screen()));
}

/** @param {unknown} error @returns {Refusal} */
function asRefusal(error) {
  if (error instanceof Refusal) return error;
  throw error;
}

/** @returns {Promise<void>} */
async function loadPage() {
  const { name, query } = route();
  if (state.page?.hash !== location.hash) state.page = { hash: location.hash, asked: -Infinity };
  const page = state.page;
  if (!pages[name] || performance.now() - page.asked < pageMillis) return;
  page.asked = performance.now();
  try {
    [page.data, page.refusal] = [await ask(`${name}?${query}`), undefined];
  } catch (error) {
    page.refusal = asRefusal(error);
  }
  render();
}

/** @returns {Promise<void>} */
async function loadCluster() {
  try {
    const [cluster, samples] = await Promise.all([ask("cluster"), ask(`history?after=${state.samples.at(-1)?.millis ?? 0}`)]);
    Object.assign(state, { cluster, samples: state.samples.concat(samples).slice(-maxSamples), trouble: undefined });
  } catch (error) {
    state.trouble = asRefusal(error);
  }
  render();
}

addEventListener("hashchange", () => {
  loadPage();
  render();
  scrollTo(0, 0);
});

addEventListener("pointermove", ({ target, clientX }) => {
  const plot = target instanceof Element ? target.closest(".plot")?.getBoundingClientRect() : undefined;
  if (!plot && state.cursor === undefined) return;
  state.cursor = plot && Math.min(Math.max((clientX - plot.left) / plot.width, 0), 1);
  render();
});

addEventListener("submit", (event) => {
  event.preventDefault();
  const path = new FormData(/** @type {HTMLFormElement} */ (event.target)).get("path");
  location.hash = `files?path=${encodeURIComponent(String(path))}`;
});

addEventListener("click", async ({ target }) => {
  if (!(target instanceof Element && target.matches(".logout"))) return;
  await fetch("logout", { method: "POST" });
  location.reload();
});

for (;;) {
  if (!document.hidden) await Promise.all([loadCluster(), loadPage()]);
  await new Promise((resume) => setTimeout(resume, pollMillis));
}

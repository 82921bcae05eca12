/** Flags runs that wait or have ended where the user is not looking: in other notebooks, and in other tabs. */

import { parse } from "./patch.js";

/** @typedef {{id: string, label: string, title: string, notebook: string | null}} Flag */
/** @typedef {{flag: Flag, reveal: () => void}} OwnFlag */

const TITLE_MARK = /^\(\d+\) 🔔 /u;
const BELL_HTML = `<details><summary><svg viewBox="0 0 16 16" width="16" height="16" aria-hidden="true">
<path d="M8 2a4 4 0 0 0-4 4v3l-1.5 3h11L12 9V6a4 4 0 0 0-4-4zM6.5 14h3"/></svg><b></b></summary><div></div></details>`;

/** One for each page, as every card loads a copy of this module. */
class Bell extends EventTarget {
  page = Math.random().toString(36).slice(2);
  /** @type {Map<string, OwnFlag>} */
  own = new Map();
  /** @type {Map<string, Flag[]>} */
  elsewhere = new Map();
  channel = new BroadcastChannel("mel-jupyter-bell");

  constructor() {
    super();
    this.channel.onmessage = ({ data }) => {
      if (data.reveal) this.own.get(data.reveal)?.reveal();
      if (data.joined) this.tell();
      if (data.flags) this.elsewhere.set(data.page, data.flags);
      this.dispatchEvent(new Event("change"));
    };
    this.channel.postMessage({ joined: true });
    addEventListener("pagehide", () => this.channel.postMessage({ page: this.page, flags: [] }));
    // The host rewrites the title whenever the user changes notebook.
    const title = document.querySelector("title");
    if (title) new MutationObserver(() => this.markTitle()).observe(title, { childList: true });
  }

  /** @returns {Flag[]} */
  get flags() {
    return [...this.ownFlags, ...[...this.elsewhere.values()].flat()].filter(
      (flag, index, all) => all.findIndex(({ id }) => id === flag.id) === index,
    );
  }

  get ownFlags() {
    return [...this.own.values()].map(({ flag }) => flag);
  }

  /**
   * @param {string} id
   * @param {OwnFlag | null} entry
   */
  set(id, entry) {
    if (this.own.get(id)?.flag.label === entry?.flag.label) return;
    if (entry) this.own.set(id, entry);
    else this.own.delete(id);
    this.markTitle();
    this.tell();
    this.dispatchEvent(new Event("change"));
  }

  /** @param {OwnFlag} entry */
  notify({ flag, reveal }) {
    if (globalThis.Notification?.permission !== "granted") return;
    new Notification(flag.label, { body: describe(flag), tag: flag.id }).onclick = reveal;
  }

  /** @param {string} id */
  reveal(id) {
    if (this.own.has(id)) this.own.get(id)?.reveal();
    else this.channel.postMessage({ reveal: id });
  }

  tell() {
    this.channel.postMessage({ page: this.page, flags: this.ownFlags });
  }

  markTitle() {
    const title = (this.own.size ? `(${this.own.size}) 🔔 ` : "") + document.title.replace(TITLE_MARK, "");
    if (title.trim() !== document.title) document.title = title;
  }
}

/** @type {Bell} */
export const bell = (/** @type {any} */ (globalThis)[Symbol.for("mel-jupyter-bell")] ??= new Bell());

/** @param {Flag} flag */
function describe({ notebook, title }) {
  return notebook ? `${notebook.split(/[\\/]/).at(-1)}: ${title}` : title;
}

/**
 * @param {string} tag
 * @param {string} text
 * @param {() => void} [onclick]
 */
function entry(tag, text, onclick) {
  return Object.assign(document.createElement(tag), { textContent: text, onclick });
}

/** @param {Element} slot */
export function drawBell(slot) {
  const fold = slot.firstElementChild ?? slot.appendChild(parse(BELL_HTML));
  const [summary, list] = fold.children;
  const { flags } = bell;
  summary.setAttribute("aria-label", flags.length ? `Bell: ${flags.length} to look at` : "Bell");
  summary.children[1].textContent = String(flags.length || "");
  const rows = flags.map((flag) =>
    entry("button", `${flag.label} · ${describe(flag)}`, () => {
      fold.removeAttribute("open");
      bell.reveal(flag.id);
    }),
  );
  if (!rows.length) rows.push(entry("p", "No other run needs you."));
  if (globalThis.Notification?.permission === "default") {
    const ask = () => Notification.requestPermission().then(() => bell.dispatchEvent(new Event("change")));
    rows.push(entry("button", "Turn on desktop notifications", ask));
  }
  list.replaceChildren(...rows);
}

/** Decides, for one run, whether the bell should flag it. */
export class Watch {
  /** @type {Flag | null} */
  flag = null;
  status = "";
  isNews = false;
  /** @type {Element | null} */
  notebook = null;
  // Only a prompt to look again: it fires when a card or its notebook comes into view or leaves it.
  observer = new IntersectionObserver(() => this.check());

  /**
   * @param {string} id
   * @param {() => Element[]} cards
   * @param {AbortSignal} signal
   */
  constructor(id, cards, signal) {
    this.id = id;
    this.cards = cards;
    document.addEventListener("visibilitychange", () => this.check(), { signal });
    signal.addEventListener("abort", () => {
      this.observer.disconnect();
      bell.set(id, null);
    });
  }

  /** @param {{status: string} & Omit<Flag, "id">} facts */
  update({ status, label, title, notebook }) {
    if (status === this.status) return;
    // A run that had already ended when the page loaded is no news.
    this.isNews = status === "waiting" || (status !== "running" && this.status !== "");
    this.flag = this.isNews ? { id: this.id, label, title, notebook } : null;
    this.status = status;
    // A moment later, once the card is where it will stay.
    setTimeout(() => this.check(), 100);
  }

  /** @param {Element} card */
  follow(card) {
    this.notebook = card.closest(".jp-NotebookPanel") ?? this.notebook;
    for (const element of [card, this.notebook]) if (element) this.observer.observe(element);
  }

  check() {
    for (const card of this.cards()) this.follow(card);
    // A question has to be seen. For an ending, it is enough to be in its notebook.
    const targets = this.status !== "waiting" && this.notebook ? [this.notebook] : this.cards();
    const isSeen = !document.hidden && targets.some(isOnScreen);
    if (isSeen && this.status !== "waiting") this.flag = null;
    const flagged = this.flag && !isSeen ? { flag: this.flag, reveal: () => this.reveal() } : null;
    bell.set(this.id, flagged);
    if (flagged && this.isNews) bell.notify(flagged);
    this.isNews = false;
  }

  reveal() {
    focus();
    const tab = this.notebook && document.querySelector(`.lm-TabBar-tab[data-id="${this.notebook.id}"]`);
    if (tab) {
      const { x, y, height } = tab.getBoundingClientRect();
      const at = { bubbles: true, clientX: x + 8, clientY: y + height / 2 };
      for (const type of ["pointerdown", "pointerup"]) tab.dispatchEvent(new PointerEvent(type, at));
    }
    setTimeout(() => this.cards()[0]?.scrollIntoView({ block: "end" }), 100);
  }
}

/** @param {Element} element */
function isOnScreen(element) {
  const { top, bottom, height } = element.getBoundingClientRect();
  const isDrawn = element.checkVisibility?.({ visibilityProperty: true, opacityProperty: true }) ?? true;
  return isDrawn && height > 0 && bottom > 0 && top < innerHeight;
}

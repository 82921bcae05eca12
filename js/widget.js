/**
 * The widget. It draws what the kernel sends in the widget's own views and, once the output has become a static
 * record, in that record's place. The notebook saves only the record.
 */

import { bell, Watch } from "./bell.js";
import { View } from "./view.js";

/**
 * @typedef {object} Model
 * @property {(name: string) => any} get
 * @property {(name: string, listener: (message: any) => void) => void} on
 * @property {(message: unknown) => void} send
 * @property {any} widget_manager
 */

class Card {
  /** @type {View[]} */
  views = [];
  /** The static content of each record that a view stands in for. @type {Map<Element, Node[]>} */
  covered = new Map();
  /** The number of the last frame, or null while a whole one is awaited. @type {number | null} */
  number = null;
  /** @type {number | undefined} */
  recordsAtFirst;
  /** @type {Set<string> | undefined} */
  announced;
  gate = "";
  retry = 0;
  life = new AbortController();

  /**
   * @param {Model} model
   * @param {AbortSignal} signal
   */
  constructor(model, signal) {
    this.model = model;
    this.id = model.get("card");
    this.watch = new Watch(this.id, () => this.views.map((view) => view.root), this.life.signal);
    model.on("msg:custom", (message) => this.receive(message));
    model.on("comm_live_update", () => this.end());
    signal.addEventListener("abort", () => this.end());
    this.observer = new MutationObserver(() => this.coverRecord());
    this.observer.observe(document.body, { childList: true, subtree: true });
    this.addView();
  }

  addView() {
    const view = new View((message) => this.send(message), this.life.signal);
    this.views.push(view);
    this.number = null;
    this.greet();
    return view;
  }

  /** @param {unknown} message */
  send(message) {
    try {
      this.model.send(message);
    } catch {
      this.end();
    }
  }

  /** Asks for a whole frame, and again ever more slowly, as a busy kernel may leave a message in its queue. */
  greet(wait = 1000) {
    clearTimeout(this.retry);
    if (this.life.signal.aborted) return;
    if (wait > 1000 && this.recordsAtFirst === undefined) this.listenDirectly();
    this.send({ do: "hello", page: bell.page, shared: !!document.querySelector(".jp-Notebook") });
    if (wait < 10000) this.retry = setTimeout(() => this.greet(wait * 3), wait);
  }

  /** anywidget 0.11 drops all of a model's messages if the page was too busy to load its module within two seconds. */
  async listenDirectly() {
    const { comm } = await this.model.widget_manager.get_model(this.id);
    comm?.on_msg((/** @type {any} */ { content: { data } }) => data.method === "custom" && this.receive(data.content));
  }

  freeView() {
    return this.views.find((view) => !view.isHeld && !view.root.isConnected) ?? this.addView();
  }

  /** @param {any} message */
  receive({ step, html, number, whole, patch, facts }) {
    if (step) return this.views.forEach((view) => view.showStep(step, html));
    if (!whole && this.number === null) return;
    // Colab adds the listener from `listenDirectly` to anywidget's own, so each frame comes twice.
    if (this.number !== null && number <= this.number) return;
    if (!whole && number - 1 !== this.number) {
      this.number = null;
      return this.greet();
    }
    clearTimeout(this.retry);
    // The server drops messages past its rate limit, and the last one has no successor to show the gap.
    if (facts.status === "running") this.retry = setTimeout(() => this.greet(), 5000);
    this.number = number;
    // After a reload, the notebook no longer takes updates to this output.
    this.recordsAtFirst ??= facts.records;
    const isStale = facts.firstPage !== bell.page && facts.records !== this.recordsAtFirst;
    for (const view of this.views) {
      view.draw(patch);
      view.root.toggleAttribute("data-stale", isStale);
    }
    if (whole) this.coverRecord();
    if (facts.gate && facts.gate !== this.gate) requestAnimationFrame(() => this.views[0].showQuestion());
    this.gate = facts.gate;
    if (facts.status) this.watch.update(facts);
    this.announce(facts.news ?? []);
  }

  /** @param {[string, string][]} news */
  announce(news) {
    const fresh = news.filter(([key]) => this.announced && !this.announced.has(key));
    this.announced = new Set(news.map(([key]) => key));
    const view = this.views.find(({ root }) => root.isConnected);
    if (view && fresh.length) view.announcer.textContent = fresh.map(([, text]) => text).join(" ");
  }

  coverRecord() {
    const record = document.getElementById(`mel-${this.id}`);
    if (!record || this.covered.has(record)) return;
    const view = this.freeView();
    if (!view.drawn) return;
    this.uncover(view);
    this.covered.set(record, [...record.childNodes]);
    view.moveTo(record);
    this.watch.follow(view.root);
  }

  /** @param {View} view */
  uncover({ root }) {
    const record = root.parentElement;
    const content = record && this.covered.get(record);
    if (!content) return;
    record.replaceChildren(...content);
    this.covered.delete(record);
  }

  /**
   * @param {HTMLElement} host
   * @param {AbortSignal} signal
   */
  render(host, signal) {
    const view = this.freeView();
    view.isHeld = true;
    this.uncover(view);
    view.moveTo(host);
    this.watch.follow(view.root);
    signal.addEventListener("abort", () => (view.isHeld = false));
  }

  end() {
    if (this.life.signal.aborted) return;
    this.life.abort();
    this.observer.disconnect();
    clearTimeout(this.retry);
    for (const view of this.views) {
      this.uncover(view);
      view.freeze();
    }
  }
}

export default () => {
  /** @type {Card} */
  let card;
  return {
    /** @param {{model: Model, signal: AbortSignal}} widget */
    initialize({ model, signal }) {
      card = new Card(model, signal);
    },
    /** @param {{el: HTMLElement, signal: AbortSignal}} view */
    render({ el, signal }) {
      card.render(el, signal);
    },
  };
};

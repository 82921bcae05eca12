/** One drawing of a card. It keeps what is typed, and the focus, through changes and moves. */

import { act } from "./actions.js";
import { bell, drawBell } from "./bell.js";
import { applyPatch, parse, toggled } from "./patch.js";

const NO_SHORTCUTS = "data-lm-suppress-shortcuts";

export class View {
  root = /** @type {HTMLElement} */ (parse(`<div class="mel-view" ${NO_SHORTCUTS}="true"></div>`));
  announcer = parse(`<div class="mel-announcer" aria-live="polite"></div>`);
  /** @type {import("./patch.js").Drawn | undefined} */
  drawn;
  /** Whether a widget's view holds it. Otherwise it may move to wherever the card's record appears. */
  isHeld = false;
  /** @type {HTMLElement | null} */
  focused = null;
  /** Whether the user has left the page alone since the card appeared, or since they last used it. */
  isFollowed = true;

  /**
   * @param {import("./actions.js").Send} send
   * @param {AbortSignal} signal
   */
  constructor(send, signal) {
    const { root } = this;
    this.send = send;
    root.append(this.announcer);
    root.addEventListener("click", (event) => this.onClick(event));
    root.addEventListener("keydown", (event) => this.onKey(event));
    root.addEventListener("input", (event) => {
      near(event, "[data-planned]")?.closest("[data-gate]")?.toggleAttribute("data-changed", true);
    });
    root.addEventListener("change", (event) => {
      const control = near(event, "[data-change]");
      if (control) act(control.dataset.change ?? "", control, send);
    });
    root.addEventListener("focusin", (event) => (this.focused = near(event, "*")));
    // Focus that is lost to a move or a removal is put back. Focus that the user takes away is not.
    const leave = (/** @type {Event} */ event) => {
      const isInside = root.contains(near(event, "*"));
      if (!isInside) this.focused = null;
      if (event.type !== "focusin") this.isFollowed = isInside;
    };
    const options = { capture: true, signal };
    addEventListener("pointerdown", leave, options);
    addEventListener("keydown", leave, options);
    addEventListener("wheel", () => (this.isFollowed = false), { ...options, passive: true });
    addEventListener("focusin", (event) => root.isConnected && leave(event), options);
    addEventListener("keydown", (event) => this.shareShortcut(event), options);
    bell.addEventListener("change", () => this.drawBell(), { signal });
  }

  /** @param {import("./patch.js").Patch} patch */
  draw(patch) {
    const isFirst = !this.drawn;
    const hadFocus = this.root.contains(document.activeElement);
    this.drawn = applyPatch(this.drawn, patch);
    if (isFirst) {
      this.root.prepend(this.drawn.element);
      this.drawBell();
    }
    if (hadFocus) this.refocus();
    for (const output of this.root.querySelectorAll(".mel-box:has(> summary .mel-spinner) > div > .mel-scroll")) {
      if (!output.matches(":hover, :focus")) output.scrollTop = output.scrollHeight;
    }
  }

  /** @param {Element} host */
  moveTo(host) {
    host.replaceChildren(this.root);
    this.refocus();
  }

  /** Brings a question into view, unless the user is busy elsewhere. */
  showQuestion() {
    if (this.isFollowed) this.root.querySelector(".mel-asking")?.scrollIntoView({ block: "nearest" });
  }

  refocus() {
    if (!this.focused || this.root.contains(document.activeElement)) return;
    // Never to another button: a key that is still down would press it.
    const target = this.root.contains(this.focused) ? this.focused : this.root.querySelector("[name=message]");
    if (target instanceof HTMLElement) target.focus({ preventScroll: true });
  }

  drawBell() {
    const slot = this.root.querySelector(".mel-bell");
    if (slot) drawBell(slot);
  }

  /**
   * @param {number} step
   * @param {string} html
   */
  showStep(step, html) {
    this.root.querySelector(`[data-step="${step}"] > [data-fetched]`)?.replaceChildren(parse(html));
  }

  /** The kernel has gone, so nothing on the card can work. */
  freeze() {
    for (const part of this.root.querySelectorAll(".mel-gate, .mel-foot, .mel-player, .mel-spinner")) part.remove();
    const status = this.root.querySelector("[data-run=running], [data-run=waiting]");
    if (!status) return;
    status.replaceWith(parse(`<b class="mel-status">‖ Disconnected</b>`));
    for (const list of this.root.querySelectorAll(".mel-moving")) list.classList.remove("mel-moving");
    this.drawn?.element.append(parse(`<p class="mel-ending">The kernel has gone. %mel resume continues this run.</p>`));
  }

  /** @param {MouseEvent} event */
  onClick(event) {
    const fold = near(event, "summary")?.parentElement;
    if (fold) toggled.add(fold);
    if (fold?.dataset.step && !fold.hasAttribute("open")) this.send({ do: "step", value: Number(fold.dataset.step) });
    const control = near(event, "[data-do]");
    // The second half of a double click could land on the next approval, unseen, or on the Undo that replaces Stop.
    const isEcho = event.detail > 1 && !control?.closest(".mel-player, .mel-plan");
    if (control && !isEcho) act(control.dataset.do ?? "", control, this.send);
  }

  /** @param {KeyboardEvent} event */
  onKey(event) {
    const box = near(event, "[data-enter]");
    // Safari reports the Enter that ends a composition with only this key code.
    if (!box || event.key !== "Enter" || event.shiftKey || event.isComposing || event.keyCode === 229) return;
    event.preventDefault();
    if (box.value.trim()) act(box.dataset.enter ?? "", box, this.send);
  }

  /**
   * The notebook hears only Save and Escape from inside a card. Any other key could add, cut or run a cell.
   * @param {KeyboardEvent} event
   */
  shareShortcut({ key, ctrlKey, metaKey, isComposing }) {
    const isShared = !isComposing && (key === "Escape" || (key === "s" && (ctrlKey || metaKey)));
    if (isShared) this.root.removeAttribute(NO_SHORTCUTS);
    else if (!this.root.hasAttribute(NO_SHORTCUTS)) this.root.setAttribute(NO_SHORTCUTS, "true");
  }
}

/**
 * @param {Event} event
 * @param {string} selector
 */
function near({ target }, selector) {
  return /** @type {HTMLButtonElement | null} */ (target instanceof Element ? target.closest(selector) : null);
}

/** Applies the kernel's changes (view/blocks.py) to the page, touching as little as it can. */

/** @typedef {{key: string, html?: string, kept?: number, children?: Patch[]}} Patch */
/** @typedef {{key: string, html: string, element: Element, children: Drawn[], waiting?: Patch}} Drawn */

/** Folds that the user has opened or closed. The kernel no longer decides for these. */
export const toggled = new WeakSet();

/** @param {string} html */
export function parse(html) {
  const template = document.createElement("template");
  template.innerHTML = html;
  return /** @type {Element} */ (template.content.firstElementChild);
}

/**
 * @param {Drawn | undefined} old
 * @param {Patch} patch
 * @returns {Drawn}
 */
export function applyPatch(old, patch, isNearEnd = true) {
  if (old?.waiting) {
    old.waiting = merged(old.waiting, patch);
    return isNearEnd ? catchUp(old) : old;
  }
  const { key, html, kept, children } = patch;
  const drawn = old ?? { key, html: html ?? "", element: parse(html ?? ""), children: [] };
  if (!old && !isNearEnd && drawn.element.matches(".mel-page")) {
    // A long run's earlier pages are each drawn in a task of their own, so that the page never stands still.
    drawn.waiting = patch;
    setTimeout(() => catchUp(drawn));
    return drawn;
  }
  if (html !== undefined && html !== drawn.html) {
    drawn.element = /** @type {Element} */ (morph(drawn.element, parse(html)));
    drawn.html = html;
  }
  if (children && (children.length || drawn.children.length)) {
    const leaving = new Map(drawn.children.splice(kept ?? 0).map((child) => [child.key, child]));
    const patched = children.map((child, index) => {
      const before = leaving.get(child.key);
      leaving.delete(child.key);
      return applyPatch(before, child, index >= children.length - 2);
    });
    for (const child of leaving.values()) child.element.remove();
    const slot = drawn.element.matches("[data-slot]") ? drawn.element : drawn.element.querySelector("[data-slot]");
    for (const child of patched) {
      const previous = drawn.children.at(-1)?.element;
      const next = (previous ? previous.nextSibling : slot?.firstChild) ?? null;
      // Moving an element that is already in place would take the focus from it.
      if (next !== child.element) slot?.insertBefore(child.element, next);
      drawn.children.push(child);
    }
  }
  return drawn;
}

/** @param {Drawn} drawn */
function catchUp(drawn) {
  const { waiting } = drawn;
  drawn.waiting = undefined;
  return waiting ? applyPatch(drawn, waiting) : drawn;
}

/**
 * One patch that draws, from nothing, what `whole` and then `patch` would.
 * @param {Patch | undefined} whole
 * @param {Patch} patch
 * @returns {Patch}
 */
function merged(whole, { key, html = whole?.html, kept = 0, children }) {
  const before = whole?.children ?? [];
  if (!children) return { key, html, children: before };
  const leaving = new Map(before.slice(kept).map((child) => [child.key, child]));
  const patched = children.map((child) => merged(leaving.get(child.key), child));
  return { key, html, children: [...before.slice(0, kept), ...patched] };
}

/**
 * Makes `node` like `target`, leaving alone what is typed, selected or unfolded.
 * @param {ChildNode} node
 * @param {ChildNode} target
 * @returns {ChildNode}
 */
function morph(node, target) {
  if (node.nodeName !== target.nodeName) {
    node.replaceWith(target);
    return target;
  }
  if (!(node instanceof Element && target instanceof Element)) {
    if (node.nodeValue !== target.nodeValue) node.nodeValue = target.nodeValue;
    return node;
  }
  for (const name of new Set([...node.getAttributeNames(), ...target.getAttributeNames()])) {
    const value = target.getAttribute(name);
    if (name === "open" && toggled.has(node)) continue;
    if (value === null) node.removeAttribute(name);
    else if (value !== node.getAttribute(name)) node.setAttribute(name, value);
  }
  if (node.matches("[data-slot], [data-fetched]")) return node;
  const [before, after] = [[...node.childNodes], [...target.childNodes]];
  after.forEach((child, index) => (before[index] ? morph(before[index], child) : node.append(child)));
  for (const extra of before.slice(after.length)) extra.remove();
  return node;
}

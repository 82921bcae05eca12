/** Turns a press of a control into a message for the kernel, or into a change that stays in the page. */

/** @typedef {(message: {do: string} & Record<string, unknown>) => void} Send */

/**
 * @param {Element | null} scope
 * @param {string} name
 */
function field(scope, name) {
  return /** @type {HTMLTextAreaElement | null} */ (scope?.querySelector(`[name=${name}]`) ?? null);
}

/** @param {Element} control */
function flip(control) {
  const pressed = control.getAttribute("aria-pressed") !== "true";
  control.setAttribute("aria-pressed", String(pressed));
  return pressed;
}

/**
 * The plan as the user left it, or undefined where it is unchanged.
 * @param {Element} gate
 */
function editedPlan(gate) {
  if (!gate.hasAttribute("data-changed")) return undefined;
  return [...gate.querySelectorAll("[data-planned]:not(:has([aria-pressed=true]))")]
    .map((row) => ({ title: field(row, "title")?.value.trim(), status: row.getAttribute("data-planned") }))
    .filter((task) => task.title);
}

/**
 * @param {Element} gate
 * @param {string} verdict
 * @param {string} text
 * @param {Send} send
 */
function answer(gate, verdict, text, send) {
  // A double click must not answer twice. The kernel ignores a second answer too.
  if (gate.hasAttribute("data-answered")) return;
  const editor = field(gate, "edited");
  const isEdited = verdict !== "deny" && editor && !editor.hidden && editor.value !== editor.defaultValue;
  const tasks = verdict === "deny" ? undefined : editedPlan(gate);
  if (tasks?.length === 0) verdict = "deny";
  gate.toggleAttribute("data-answered", true);
  setTimeout(() => gate.removeAttribute("data-answered"), 2000);
  const edited = isEdited ? editor.value : undefined;
  send({ do: "answer", gate: gate.getAttribute("data-gate"), answer: { verdict, text, edited, tasks } });
}

/**
 * @param {string} action
 * @param {HTMLButtonElement} control
 * @param {Element} gate
 * @param {Send} send
 */
function actAtGate(action, control, gate, send) {
  const text = field(gate, "text")?.value.trim() ?? "";
  const [row, editor] = [control.closest("li"), field(gate, "edited")];
  if (row && action) gate.toggleAttribute("data-changed", true);
  switch (action) {
    case "approve":
    case "always":
      return answer(gate, action, "", send);
    case "deny":
      return answer(gate, action, text, send);
    case "choose":
      return answer(gate, "approve", control.value, send);
    case "reply":
      return text ? answer(gate, "approve", text, send) : field(gate, "text")?.focus();
    case "edit":
      if (editor) editor.hidden = !flip(control);
      return editor?.focus();
    case "strike":
      return flip(control);
    // The neighbour is the one that moves, so the focus stays on the button.
    case "up":
      return row?.previousElementSibling && row.after(row.previousElementSibling);
    case "down":
      return row?.nextElementSibling && row.before(row.nextElementSibling);
  }
}

/**
 * @param {string} action
 * @param {HTMLButtonElement} control
 * @param {Send} send
 */
export function act(action, control, send) {
  const gate = control.closest("[data-gate]");
  if (gate) {
    actAtGate(action, control, gate, send);
  } else if (action === "copy") {
    navigator.clipboard?.writeText(control.value).then(() => (control.textContent = "Copied"));
  } else if (action === "say") {
    const box = field(control.closest(".mel-foot"), "message");
    if (!box?.value.trim()) return box?.focus();
    send({ do: "say", value: box.value });
    box.value = "";
  } else {
    send({ do: action, value: control.value });
  }
}

// DOM helpers. String children become text nodes, so the content of a post is never parsed as HTML.

export const getById = (id) => document.getElementById(id);

/** Creates an HTML element; `h` is the hyperscript convention. A function attribute is an event handler. */
export function h(tag, attributes = {}, ...children) {
  return setChildren(setAttributes(document.createElement(tag), attributes), children);
}

export function createSvgElement(tag, attributes = {}, ...children) {
  return setChildren(setAttributes(document.createElementNS("http://www.w3.org/2000/svg", tag), attributes), children);
}

/** Replaces the children of `element`. Flattens arrays, and omits `null`, `undefined` and `false`. */
export function setChildren(element, ...children) {
  element.replaceChildren(...children.flat(Infinity).filter(isPresent));
  return element;
}

/** Like `setChildren`, but moves the keyboard focus to the new element with the same `data-key`, or else to a container. */
export function setChildrenKeepingFocus(element, ...children) {
  const hadFocus = element.contains(document.activeElement);
  const key = hadFocus && document.activeElement.dataset.key;
  setChildren(element, children);
  const successor = key && element.querySelector(`[data-key="${CSS.escape(key)}"]`);
  if (hadFocus) (successor || element.closest("[tabindex]"))?.focus({ preventScroll: true });
}

export function renderButton(label, onclick, attributes = {}) {
  return h("button", { type: "button", onclick, ...attributes }, label);
}

/** Renders a button that shows and hides `panel`, and calls `onOpen` whenever it is shown. */
export function renderDisclosureButton(label, panel, onOpen) {
  panel.hidden = true;
  const button = renderButton(label, () => {
    button.ariaExpanded = String(panel.hidden);
    panel.hidden = !panel.hidden;
    if (!panel.hidden) onOpen();
  }, { class: "text-button", "aria-expanded": "false" });
  return button;
}

export function renderMessage(title, ...details) {
  return h("div", { class: "message" }, h("strong", {}, title), details.filter(Boolean).map((detail) => h("p", {}, detail)));
}

const isPresent = (value) => value !== null && value !== undefined && value !== false;

function setAttributes(element, attributes) {
  for (const [name, value] of Object.entries(attributes)) {
    if (typeof value === "function") element[name] = value;
    else if (isPresent(value)) element.setAttribute(name, value);
  }
  return element;
}

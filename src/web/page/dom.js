// Finding and making elements. Whatever is put in is text, never markup.

/**
 * @template {HTMLElement} T
 * @param {string} id
 * @param {new () => T} type
 * @returns {T}
 */
export function find(id, type) {
  const found = document.getElementById(id);
  if (!(found instanceof type)) throw new Error(`the page has no #${id}`);
  return found;
}

/**
 * @template {keyof HTMLElementTagNameMap} Tag
 * @param {Tag} tag
 * @param {string} className
 * @param {...(Node | string)} children
 */
export function make(tag, className, ...children) {
  const element = document.createElement(tag);
  if (className) element.className = className;
  element.append(...children);
  return element;
}

/** @param {string} address @param {string} text */
export function link(address, text) {
  return Object.assign(make("a", "", text), { href: address });
}

/** @param {string} className @param {(Node | string)[]} cells */
export function row(className, cells) {
  return make("tr", className, ...cells.map((cell) => make("td", "", cell)));
}

/**
 * Hides the element if there is no text. A screen reader hears of changes only.
 * @param {HTMLElement} element @param {string} text
 */
export function showText(element, text) {
  if (element.textContent !== text) element.textContent = text;
  element.hidden = !text;
}

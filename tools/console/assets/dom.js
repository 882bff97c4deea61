// @ts-check
// Builds and updates elements. Strings only ever become text.

/**
 * @typedef {Node | string | false | undefined} Child
 * @typedef {Record<string, string | number>} Attributes
 */

const drawn = new Set(["svg", "path", "line"]);

/**
 * @param {string} selector A tag and its classes, as in "div.card.wide".
 * @param {Attributes} attributes
 * @param {...(Child | Child[])} children
 * @returns {Element}
 */
export function el(selector, attributes = {}, ...children) {
  const [tag, ...classes] = selector.split(".");
  const element = drawn.has(tag) ? document.createElementNS("http://www.w3.org/2000/svg", tag) : document.createElement(tag);
  if (classes.length) element.classList.add(...classes);
  for (const [name, value] of Object.entries(attributes)) element.setAttribute(name, String(value));
  for (const child of children.flat()) if (child) element.append(child);
  return element;
}

/** An element without attributes. @param {string} selector @param {...(Child | Child[])} children @returns {Element} */
export function box(selector, ...children) {
  return el(selector, {}, ...children);
}

/**
 * Makes shown look like wanted, and keeps the nodes that it can, so that a refresh
 * disturbs neither focus nor selection.
 * @param {Node} shown @param {Node} wanted @returns {void}
 */
export function patch(shown, wanted) {
  if (shown.nodeName !== wanted.nodeName) {
    shown.parentNode?.replaceChild(wanted, shown);
  } else if (shown instanceof Element && wanted instanceof Element) {
    for (const name of shown.getAttributeNames()) if (!wanted.hasAttribute(name)) shown.removeAttribute(name);
    for (const { name, value } of wanted.attributes) if (shown.getAttribute(name) !== value) shown.setAttribute(name, value);
    const old = [...shown.childNodes];
    const fresh = [...wanted.childNodes];
    fresh.forEach((child, i) => (old[i] ? patch(old[i], child) : shown.append(child)));
    old.slice(fresh.length).forEach((child) => child.remove());
  } else if (shown.nodeValue !== wanted.nodeValue) {
    shown.nodeValue = wanted.nodeValue;
  }
}

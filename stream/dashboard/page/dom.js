// DOM construction. Strings always become text nodes and are never parsed as markup.

const MAX_TEXT_LENGTH = 201; // the server's limit plus its ellipsis

export const getElement = (id) => document.getElementById(id);

/** Create an element from a "tag.class.class" `selector`. Flatten `children`, omitting null, undefined and false. */
export function createElement(selector, ...children) {
  const [tag, ...classNames] = selector.split(".");
  const element = document.createElement(tag);
  element.classList.add(...classNames.filter(Boolean));
  element.append(...children.flat().filter((child) => child !== false && child != null));
  return element;
}

export const createMutedLine = (...children) => createElement("p.muted", ...children);

export const createBadge = (text) => createElement("span.badge", text);

/** Create a bidirectionally isolated element for untrusted `text`, truncated and with invisible characters escaped. */
export function createUntrustedText(text) {
  const truncatedText = text.length > MAX_TEXT_LENGTH ? `${text.slice(0, MAX_TEXT_LENGTH)}…` : text;
  const escapeCharacter = (character) => `\\u{${character.codePointAt(0).toString(16)}}`;
  return createElement("bdi", truncatedText.replace(/\p{C}/gu, escapeCharacter));
}

/** Set `fractions` as CSS custom properties of `element`, and return it. They determine positions and sizes. */
export function setCssVariables(element, fractions) {
  for (const [name, fraction] of Object.entries(fractions)) element.style.setProperty(`--${name}`, fraction.toFixed(4));
  return element;
}

/**
 * Set the `children` of `parent`. Only nodes that differ are replaced, so that a text selection is preserved and a
 * screen reader announces each change once.
 */
export function updateChildren(parent, ...children) {
  const newNodes = [...createElement("div", ...children).childNodes];
  for (const [index, newNode] of newNodes.entries()) {
    const oldNode = parent.childNodes[index];
    if (!oldNode) parent.append(newNode);
    else if (!oldNode.isEqualNode(newNode)) oldNode.replaceWith(newNode);
  }
  while (parent.childNodes.length > newNodes.length) parent.lastChild.remove();
}

/** Show `message` in `element`, styled as an error if `isError`. */
export function showMessage(element, message, isError = false) {
  element.className = isError ? "error" : "muted";
  updateChildren(element, message);
}

// Makes elements. Users' text only ever becomes text nodes and properties.

export const $ = id => document.getElementById(id);
export const number = value => value.toLocaleString("en");
export const counted = (count, one, many = `${one}s`) => `${number(count)} ${count === 1 ? one : many}`;

export function element(tag, properties = {}, ...children) {
  const made = Object.assign(document.createElement(tag), properties);
  made.append(...children.filter(child => child || child === 0));
  return made;
}

// The second click of a double click does nothing, and a click leaves the keys to the images.
export function pressed(action) {
  return event => {
    event.stopPropagation();
    if (event.detail) event.currentTarget.blur();
    if (event.detail < 2) action(event);
  };
}

export const button = (text, action, properties = {}) =>
  element("button", {type: "button", onclick: pressed(action), ...properties}, text);

export function setText(node, text) {
  if (node.textContent !== text) node.textContent = text;
}

export function say(text, isProblem = false) {
  setText($("message"), text);
  $("message").className = isProblem ? "problem" : "";
}

// A dialog. `build` gets a function that closes it, and the promise has what that was given.
export function dialog(title, build) {
  return new Promise(resolve => {
    const box = element("dialog", {ariaLabel: title});
    const close = value => { resolve(value); box.close(); };
    box.onclose = () => { resolve(); box.remove(); document.activeElement?.blur(); };
    box.append(element("h2", {}, title), ...build(close).filter(Boolean));
    document.body.append(box);
    box.showModal();
  });
}

// A question with [text, value] for each choice. None has the focus, so a stray key answers nothing.
export function question(title, text, choices) {
  return dialog(title, close => [
    element("p", {tabIndex: -1, autofocus: true}, text),
    element("div", {className: "choices"}, ...[...choices, ["Cancel"]].map(([words, value], n) => button(words, () => close(value), n ? {} : {className: "main"})))]);
}

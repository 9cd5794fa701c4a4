// The keyboard. No letter is a command, so a name can be typed at any time, in any layout.

import {button, dialog, element} from "./dom.js";

const HELP = [
  ["Letters, then Enter", "Give the selected images that class, new or old. With none selected, the one at the cursor"],
  ["Tab", "Take the rest of a name that is offered"],
  ["1 to 0", "The same for the class with that key"],
  ["-", "They are of no class"],
  ["Enter", "Confirm the guess for the cursor's group"],
  ["Shift+Enter", "Confirm all the guesses that you see, and go on. Selected images are skipped"],
  ["Arrows", "Move the cursor. With Shift, select"],
  ["Space, or a click", "Select an image"],
  ["Ctrl+A, Escape", "Select all that have no answer, or none"],
  ["+, or a double click", "Enlarge"],
  ["/", "Type a name that begins with a digit or a sign"],
  ["Ctrl+Z, Ctrl+Shift+Z", "Undo, redo"],
];

export const showKeys = () => dialog("Keys", close => [
  element("dl", {}, ...HELP.flatMap(([keys, action]) => [element("dt", {}, keys), element("dd", {}, action)])),
  element("div", {className: "choices"}, button("Close", () => close()))]);

// `actions` has give, undo, redo and next. `active` says whether the images are shown.
export function listen(board, palette, actions, active = () => true) {
  document.addEventListener("keydown", event => {
    const {target, shiftKey} = event;
    if (document.querySelector("dialog[open]")) return;
    if (target.type === "search") return;
    if (target === palette.box) return void (event.key === "Escape" && palette.clear());
    const command = (event.ctrlKey || event.metaKey) && !event.altKey && !event.getModifierState("AltGraph");
    let action;
    if (command) {
      const letter = /^[a-z]$/i.test(event.key) ? event.key.toLowerCase() : event.code.replace("Key", "").toLowerCase();
      action = {z: shiftKey ? actions.redo : actions.undo, y: actions.redo, a: active() && (() => board.select(tile => !tile.label))}[letter];
    } else if (!active() || target.matches("select, input") || (target.matches("button, a") && [" ", "Enter"].includes(event.key))) {
      return;
    } else if (!event.altKey || event.ctrlKey) {
      const own = {
        Enter: shiftKey || !board.open().length ? actions.next : () => board.confirm(),
        " ": () => board.toggle(), "+": () => board.enlarge(), "/": () => palette.box.focus(), "?": showKeys,
        Escape: () => board.lens.hidden ? board.select(() => false) : board.enlarge(false),
        ArrowLeft: () => board.move(-1, shiftKey), ArrowRight: () => board.move(1, shiftKey),
        ArrowUp: () => board.moveRow(-1, shiftKey), ArrowDown: () => board.moveRow(1, shiftKey),
      }[event.key];
      const name = palette.keys.get(event.key);
      action = own ?? (name && (() => actions.give(name)));
    }
    if (action) {
      event.preventDefault();
      if (!event.repeat || event.key.startsWith("Arrow")) action();
    } else if (!command && ([...event.key].length === 1 || ["Dead", "Process"].includes(event.key))) {
      palette.box.focus();  // The key then lands in it.
    }
  });
}

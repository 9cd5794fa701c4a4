// The keyboard. No letter is a command, so a name can be typed at any time, in any layout.
// Enter by itself ends a name, and confirms nothing.

import {button, dialog, element} from "./dom.js";
import {Shortcut} from "./shortcut.js";

const HELP = [
  ["Letters, then Enter", "Give the selected images that class, new or old. With none selected, the one at the cursor"],
  ["Tab; Down, Up", "Take the rest of a name that is offered; choose among the names that match"],
  ["1 to 0", "Give them the class with that key"],
  ["-", "They are of no class"],
  ["Ctrl+Enter", "Confirm the guess for the cursor's group, or for the enlarged image"],
  ["Shift+Enter", "Confirm all the guesses that you see, and go on. Selected images are skipped"],
  ["Arrows", "Move the cursor. With Shift, select"],
  ["Space, or a click", "Select an image"],
  ["Ctrl+A, Escape", "Select all in view that have no answer, or none"],
  ["+, or a double click", "Enlarge. Keys then act on that image alone"],
  ["/", "Type a name that is a digit or begins with a sign"],
  ["Ctrl+Z, Ctrl+Shift+Z", "Undo, redo"],
];
const TAG_HELP = [["A tag, then Ctrl+Enter", "Take that tag off the selected images. So does Ctrl with a click on the tag in the list"]];
const MODIFIERS = ["Shift", "AltGraph", "CapsLock"];

export const showKeys = () => dialog("Keys", close => [
  element("dl", {}, ...[...HELP, ...document.body.matches(".tags") ? TAG_HELP : []]
    .flatMap(([keys, action]) => [element("dt", {}, keys), element("dd", {}, action)])),
  element("div", {className: "choices"}, button("Close", () => close()))]);

// `actions` has give, undo, redo, next and tell. `active` says whether the images are shown.
export function listen(board, palette, actions, active = () => true) {
  const shortcut = new Shortcut(board);

  function commandFor(event) {
    const letter = /^[a-z]$/i.test(event.key) ? event.key.toLowerCase() : event.code.replace("Key", "").toLowerCase();
    const ofImages = active() && {a: () => board.selectInView(), enter: () => board.confirm()};
    return {z: event.shiftKey ? actions.redo : actions.undo, y: actions.redo, ...ofImages}[event.key === "Enter" ? "enter" : letter];
  }

  function actionFor({key, shiftKey}) {
    const name = palette.keys.get(key);
    return {
      Enter: shiftKey || !board.open().length ? actions.next : () => actions.tell("To confirm the guesses that you see, press Shift+Enter."),
      " ": () => board.toggle(), "+": () => board.enlarge(), "/": () => palette.box.focus(), "?": showKeys,
      Escape: () => board.lens.hidden ? board.selectNone() : board.enlarge(false),
      ArrowLeft: () => board.move(-1, shiftKey), ArrowRight: () => board.move(1, shiftKey),
      ArrowUp: () => board.moveRow(-1, shiftKey), ArrowDown: () => board.moveRow(1, shiftKey),
    }[key] ?? (name && (() => shortcut.press(key, () => actions.give(name))));
  }

  // A held Enter or Space must not go on to press whatever its first press brought up.
  window.addEventListener("keydown", event => {
    if (event.repeat && (event.key === "Enter" || (event.key === " " && event.target.matches("button")))) {
      event.preventDefault();
      event.stopPropagation();
    }
  }, true);

  document.addEventListener("keydown", event => {
    const {target, key} = event;
    if (document.querySelector("dialog[open]") || target.type === "search" || MODIFIERS.includes(key)) return;
    if (target === palette.box) return palette.pressed(event);
    const command = (event.ctrlKey || event.metaKey) && !event.altKey && !event.getModifierState("AltGraph");
    const isText = !command && ([...key].length === 1 || ["Dead", "Process"].includes(key));
    const isTaken = !active() || target.matches("select, input") || (target.matches("button, a") && [" ", "Enter"].includes(key));
    if (isText && !isTaken) {
      const isShortcut = palette.keys.has(key);
      if (!palette.box.value && isShortcut && (event.repeat || shortcut.absorbs(key))) return event.preventDefault();
      if (!"+/?".includes(key)) palette.box.value ||= shortcut.startOfName(isShortcut);
    }
    shortcut.settle();
    if (isTaken && !command) return;
    // A name that is being typed keeps the keyboard, also after a click on an image.
    if (palette.box.value && (isText || ["Enter", "Backspace", "Escape"].includes(key))) {
      palette.box.focus();  // The key then lands in it.
      return palette.pressed(event);
    }
    const action = command ? commandFor(event) : (!event.altKey || event.ctrlKey) && actionFor(event);
    if (action) {
      event.preventDefault();
      if (!event.repeat || key.startsWith("Arrow")) action();
    } else if (isText) {
      palette.box.focus();
    }
  });
}

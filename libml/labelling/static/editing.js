// The dialog that renames, merges, splits or removes a class.

import {button, dialog, element, setText} from "./dom.js";
import {NO_CLASS, problemWith, tidied} from "./names.js";

// `rename(old, new)` also merges, if the new name is taken. `split` may be missing.
export function editClass(name, names, {rename, remove, split, short}) {
  return dialog(`Change “${name}”`, close => {
    const then = (action, ...given) => () => { close(); action(name, ...given); };
    const box = element("input", {value: name, ariaLabel: "New name", autocomplete: "off", onfocus: () => box.select()});
    const others = [...names.filter(other => other !== name), NO_CLASS];
    const into = element("select", {ariaLabel: "Merge into"}, ...others.map(other => element("option", {value: other}, short(other, 22))));
    const problem = element("p", {className: "problem", role: "alert"});
    const submit = event => {
      event.preventDefault();
      const typed = tidied(box.value);
      const cause = others.includes(typed) ? `There is already a class “${typed}”. Merge the two instead.` : problemWith(typed);
      if (cause) setText(problem, cause);
      else if (typed === name) close();
      else then(rename, typed)();
    };
    const row = (...children) => element("div", {className: "row"}, ...children);
    return [
      element("form", {className: "row", onsubmit: submit}, box, element("button", {}, "Rename")), problem,
      row(into, button("Merge into", () => then(rename, into.value)())),
      split && row(element("span", {}, "Move some of its images to a new class."), button("Split", then(split))),
      row(element("span", {}, "Take back all of its answers."), button("Remove", then(remove))),
      row(element("span", {className: "quiet"}, "Each of these can be undone."), button("Close", () => close())),
    ];
  });
}

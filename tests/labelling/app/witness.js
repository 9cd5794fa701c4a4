// At each key or click, before the page sees it: the answers that it could fairly give. A label of
// null stands for any. It uses none of the page's own rules, only what the page shows.
() => {
  const lens = document.getElementById("lens"), grid = document.getElementById("grid");
  const visible = tile => {
    const image = tile.querySelector("img"), box = image.getBoundingClientRect(), frame = grid.getBoundingClientRect();
    if (!lens.hidden) return lens.querySelector("img").alt === image.alt && lens.querySelector("img").naturalWidth;
    return image.naturalWidth && box.top + box.height / 2 > frame.top && box.top + box.height / 2 < frame.bottom;
  };
  const seen = new Set();
  window.aimed = [];
  const watch = () => {
    [...document.querySelectorAll(".tile")].filter(visible).forEach(tile => seen.add(tile.querySelector("img").alt));
    requestAnimationFrame(watch);
  };
  watch();
  for (const kind of ["keydown", "click"]) addEventListener(kind, event => {
    const all = [...document.querySelectorAll(".tile")], within = selector => all.filter(one => one.matches(selector));
    const nameOf = tile => tile.querySelector("img").alt, {target, key} = event;
    all.filter(visible).forEach(tile => seen.add(nameOf(tile)));
    const allow = (tiles, label) => aimed.push(...tiles.map(tile => [nameOf(tile), label(tile)]));
    const confirm = tiles => allow(tiles.filter(one => visible(one) && !one.matches(".done, [aria-selected=true]")), tile => tile.closest(".group").ariaLabel);
    const selected = within("[aria-selected=true]").filter(tile => lens.hidden && seen.has(nameOf(tile)));
    const give = label => allow(selected.length ? selected : within(".cursor").filter(visible), () => label);
    const typed = document.getElementById("name").value;
    if (key === "Enter" && typed) give(null);
    else if (key === "Enter" && event.ctrlKey) confirm(lens.hidden ? within(".group:has(.cursor) .tile") : within(".cursor"));
    else if ((key === "Enter" && event.shiftKey) || (!key && target.id === "next")) confirm(all);
    else if (key) [...document.querySelectorAll(".pick")].filter(one => one.firstChild.textContent === key).forEach(one => give(one.title));
    else if (target.closest(".pick")) give(target.closest(".pick").title);
    else if (target.closest("dialog, #add")) give(null);
    else if (target.closest("button.head")) confirm([...target.closest(".group").querySelectorAll(".tile")]);
    else if (target.matches(".other")) allow([target.closest(".tile")].filter(visible), () => target.title.replace("This one is ", ""));
    else if (target.closest("#lens") && target.textContent === "Confirm") confirm(within(".cursor"));
  }, true);
}

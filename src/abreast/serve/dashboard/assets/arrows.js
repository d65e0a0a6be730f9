// Where the arrow keys lead from a row of a diff.

// Side by side, a move stays on its side unless that has no line there.
function rowAfter(row, step) {
  const lines = [...document.querySelectorAll(".row-pair, :not(.row-pair) > .row")].filter((line) => line.offsetParent);
  const line = lines[lines.indexOf(row.closest(".row-pair") ?? row) + step];
  if (!line?.matches(".row-pair")) return line;
  return line.querySelector(`[data-side="${row.dataset.side}"]`) ?? line.querySelector(".row");
}

const ARROWS = {
  ArrowDown: (row) => rowAfter(row, 1),
  ArrowUp: (row) => rowAfter(row, -1),
  ArrowLeft: (row) => row.closest(".row-pair")?.querySelector('[data-side="old"]'),
  ArrowRight: (row) => row.closest(".row-pair")?.querySelector('[data-side="new"]'),
};

// Nothing for any other key, or where no row lies that way.
export function rowByArrow(row, { key, altKey, ctrlKey, metaKey, shiftKey }) {
  return altKey || ctrlKey || metaKey || shiftKey ? null : ARROWS[key]?.(row);
}

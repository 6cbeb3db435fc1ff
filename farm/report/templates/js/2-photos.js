// A click on a photo opens its figure in a dialog, large, with its marks listed beside it.
document.addEventListener("click", event => {
  const open = event.target.closest("dialog.enlarged");
  if (open) {
    if (event.target === open || event.target.closest("button")) open.close();
    return;
  }
  const figure = event.target.closest("button.scene")?.closest("figure");
  if (!figure) return;
  const dialog = Object.assign(document.createElement("dialog"), { className: "enlarged" });
  dialog.append(Object.assign(document.createElement("button"), { className: "close", textContent: "Close" }));
  dialog.append(figure.cloneNode(true));
  dialog.querySelector("button.scene").title = "Close";
  dialog.querySelectorAll("details").forEach(list => { list.open = true; });
  dialog.addEventListener("close", () => dialog.remove());
  document.body.append(dialog);
  dialog.showModal();
});

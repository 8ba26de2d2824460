const POLL_MILLISECONDS = 2000;
const WORK_MILLISECONDS = 1000;
const base = document.body.dataset.base;

// Keeps the count of waiting requests true, and the list of them unless something has been typed into it.
async function followRequests() {
  let waiting = null;
  try {
    const response = await fetch(`${base}status`);
    if (response.ok) waiting = (await response.json()).waiting;
  } catch {
    // The server has stopped, which is shown below.
  }
  document.getElementById("stopped").hidden = waiting !== null;
  if (waiting !== null) {
    const count = document.getElementById("waiting-count");
    if (count) {
      count.textContent = waiting.length;
      count.hidden = waiting.length === 0;
    }
    const isTyping = [...document.querySelectorAll("input[type=password]")].some((field) => field.value);
    const hasNew = waiting.some((id) => !document.body.dataset.waiting.includes(id));
    if (hasNew && !isTyping && document.querySelector("[data-follows-requests]")) location.reload();
  }
  setTimeout(followRequests, POLL_MILLISECONDS);
}

// Sends files as soon as they are chosen or dropped.
function prepareUpload(form) {
  const input = form.elements.file;
  const state = document.getElementById("upload-state");

  function send() {
    const bytes = [...input.files].reduce((sum, file) => sum + file.size, 0);
    const mostBytes = Number(input.dataset.mostBytes);
    if (bytes > mostBytes) {
      state.textContent = `That is over ${mostBytes / 2 ** 30} GiB, which is the limit for an upload.`;
    } else if (input.files.length) {
      state.textContent = "Adding…";
      form.submit();
    }
  }

  input.addEventListener("change", send);
  document.addEventListener("dragover", (event) => {
    event.preventDefault();
    form.classList.add("over");
  });
  document.addEventListener("dragleave", () => form.classList.remove("over"));
  document.addEventListener("drop", (event) => {
    event.preventDefault();
    form.classList.remove("over");
    if ([...event.dataTransfer.items].some((item) => item.webkitGetAsEntry()?.isDirectory)) {
      state.textContent = "A folder cannot be dropped. Open it, and drop its files.";
      return;
    }
    input.files = event.dataTransfer.files;
    send();
  });
}

function tickAllOrNone() {
  const boxes = [...document.querySelectorAll(".change:not([hidden]) input[type=checkbox]")];
  const isAnyEmpty = boxes.some((box) => !box.checked);
  for (const box of boxes) box.checked = isAnyEmpty;
}

// What is ticked stays in sight, because it would be taken.
function filterChanges(event) {
  const words = event.target.value.toLowerCase().split(/\s+/);
  for (const card of document.querySelectorAll(".change")) {
    const text = (card.querySelector("h2").textContent + card.querySelector("q")?.textContent).toLowerCase();
    card.hidden = !card.querySelector(":checked") && !words.every((word) => text.includes(word));
  }
}

localStorage.setItem("base", base);
setTimeout(followRequests, POLL_MILLISECONDS);
const uploadForm = document.getElementById("upload");
if (uploadForm) prepareUpload(uploadForm);
if (document.querySelector("[data-working]")) setTimeout(() => location.reload(), WORK_MILLISECONDS);
document.getElementById("tick-all")?.addEventListener("click", tickAllOrNone);
document.getElementById("filter")?.addEventListener("input", filterChanges);

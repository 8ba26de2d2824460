// Sends each file to the signed link at which this page is shown.
const input = document.getElementById("file");

async function send(file) {
  const line = document.getElementById("results").appendChild(document.createElement("p"));
  line.textContent = `Adding ${file.name}…`;
  try {
    if (file.size > Number(input.dataset.mostBytes)) throw new Error("It is over the limit for an upload.");
    const address = location.pathname + encodeURIComponent(file.name) + location.search;
    const response = await fetch(address, { method: "PUT", body: file });
    if (!response.ok) throw new Error((await response.json()).error);
    line.className = "notice";
    line.textContent = `Added ${file.name}. In the chat, mention it by its name.`;
  } catch (error) {
    line.className = "notice bad";
    line.textContent = `${file.name} was not added. ${error.message}`;
  }
}

async function sendAll(files) {
  for (const file of [...files]) await send(file);
}

input.addEventListener("change", () => sendAll(input.files));
document.addEventListener("dragover", (event) => event.preventDefault());
document.addEventListener("drop", (event) => {
  event.preventDefault();
  sendAll(event.dataTransfer.files);
});

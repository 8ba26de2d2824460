// Takes a browser that has signed in before straight to the page. Unlike a cookie, this storage belongs to one port.
async function continueIfSignedIn() {
  const base = localStorage.getItem("base");
  if (!base || "opened" in document.body.dataset) return;
  const response = await fetch(`${base}status`);
  if (response.ok) location.replace(base + document.body.dataset.page);
}

continueIfSignedIn();

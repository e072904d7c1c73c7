// The examples get the address that the reader reached the server by, which behind a proxy only the browser knows.
for (const node of document.querySelectorAll(".address")) node.textContent = new URL(".", location).href.slice(0, -1);

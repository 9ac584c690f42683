(async () => {
  // An open frame holds back the load event, so that a tool that prints on load gets the plots too.
  const waiting = document.body.appendChild(document.createElement("iframe"));
  waiting.hidden = true;
  waiting.contentDocument?.open();
  try {
    const bytes = Uint8Array.from(atob(document.getElementById("packed").textContent), (sign) => sign.charCodeAt(0));
    const unpacked = new Blob([bytes]).stream().pipeThrough(new DecompressionStream("gzip"));
    const script = document.createElement("script");
    script.textContent = await new Response(unpacked).text();
    document.body.append(script);
  } finally {
    waiting.contentDocument?.close();
    waiting.remove();
  }
})();

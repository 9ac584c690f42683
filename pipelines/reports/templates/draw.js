// Paper is narrower than the screen that a plot was drawn for. With a view box, the stylesheet can scale it to fit.
function makeScalable(plot) {
  for (const layer of plot.querySelectorAll(".main-svg")) {
    const [width, height] = ["width", "height"].map((name) => layer.getAttribute(name));
    layer.setAttribute("viewBox", `0 0 ${width} ${height}`);
    plot.style.setProperty("--width", width);
    plot.style.setProperty("--height", height);
  }
}

for (const plot of document.querySelectorAll(".plot")) {
  const { data, layout } = JSON.parse(plot.dataset.figure);
  plot.style.height = `${layout.height}px`;
  Plotly.newPlot(plot, data, layout, { responsive: true, displayModeBar: false }).then(() => {
    makeScalable(plot);
    plot.on("plotly_afterplot", () => makeScalable(plot));
    plot.dataset.drawn = "";
  });
}

for (const plot of document.querySelectorAll(".plot")) {
  const { data, layout } = JSON.parse(plot.dataset.figure);
  plot.style.height = `${layout.height}px`;
  Plotly.newPlot(plot, data, layout, { responsive: true, displayModeBar: false }).then(() => {
    plot.dataset.drawn = "";
  });
}

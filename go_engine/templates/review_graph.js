// A graph of one value over the moves of a game. Black's area grows from the bottom as the value rises.

class Graph {
  /** `onSelect(moveNumber)` is called when the graph is clicked or dragged. */
  constructor(container, title, onSelect) {
    this.label = createElement("span", { class: "faint" });
    this.readout = createElement("b");
    this.title = title;
    const selectMove = (event) => {
      const { left, width } = this.plot.getBoundingClientRect();
      onSelect(Math.round(((event.clientX - left) / width) * (this.heights.length - 1)));
    };
    this.plot = createSvgElement("svg", {
      class: "plot",
      viewBox: "0 0 1 1",
      preserveAspectRatio: "none",
      role: "img",
      "aria-label": title,
      onclick: selectMove,
      onpointermove: (event) => event.buttons && selectMove(event),
    });
    container.append(createElement("div", { class: "graph-heading" }, this.label, this.readout), this.plot);
  }

  /** Plot `heights`, one from 0 to 1 for each position, with a dot at each of `mistakes`. */
  draw(heights, mistakes, scaleText = "") {
    this.heights = heights;
    this.label.textContent = this.title + scaleText;
    const formatPoint = (moveNumber) => `${moveNumber / (heights.length - 1)} ${1 - heights[moveNumber]}`;
    const curve = heights.map((_, moveNumber) => formatPoint(moveNumber)).join(" L");
    this.cursor = createSvgElement("path", { class: "cursor" });
    this.plot.replaceChildren(
      createSvgElement("path", { class: "black-area", d: `M0 1 L${curve} L1 1Z` }),
      createSvgElement("path", { class: "midline", d: "M0 .5H1" }),
      ...mistakes.map((move) =>
        createSvgElement("path", {
          class: "mistake-dot",
          d: `M${formatPoint(move.number)}h.00001`, // A line with round caps stays circular when the plot is stretched.
          "stroke-width": clamp(3 + move.points_lost / 2.5, 4, 11),
        }),
      ),
      this.cursor,
    );
  }

  showMove(moveNumber, valueText) {
    this.cursor.setAttribute("d", `M${moveNumber / (this.heights.length - 1)} 0V1`);
    this.readout.textContent = valueText;
  }
}

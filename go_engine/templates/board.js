// A Go board in SVG, and a widget that replays a game on it. A vertex is a GTP string such as "D4" or "pass",
// a colour is "B" or "W", and a position is a Map from vertex to colour. Text is never parsed as markup.
"use strict";

const COLUMNS = "ABCDEFGHJKLMNOPQRST";
const COLOUR_NAMES = { B: "Black", W: "White" };
const SVG_NAMESPACE = "http://www.w3.org/2000/svg";

const getOpponent = (colour) => (colour === "B" ? "W" : "B");
const formatVertex = (column, row) => COLUMNS[column] + (row + 1);
const parseVertex = (vertex) => [COLUMNS.indexOf(vertex[0]), Number(vertex.slice(1)) - 1];
const splitWords = (text) => text.split(" ").filter(Boolean);
const clamp = (value, minimum, maximum) => Math.max(minimum, Math.min(maximum, value));

/** Return the parsed content of the element <script type="application/json" id="elementId">. */
const readJson = (elementId) => JSON.parse(document.getElementById(elementId).textContent);

/** Set attributes, or event listeners for names such as "onclick", and append children. Strings become text nodes. */
function fillElement(element, attributes, children) {
  for (const [name, value] of Object.entries(attributes)) {
    if (name.startsWith("on")) element.addEventListener(name.slice(2), value);
    else element.setAttribute(name, value);
  }
  element.append(...children);
  return element;
}

const createElement = (tag, attributes = {}, ...children) =>
  fillElement(document.createElement(tag), attributes, children);
const createSvgElement = (tag, attributes = {}, ...children) =>
  fillElement(document.createElementNS(SVG_NAMESPACE, tag), attributes, children);

function listNeighbours(vertex, size) {
  const [column, row] = parseVertex(vertex);
  return [[column - 1, row], [column + 1, row], [column, row - 1], [column, row + 1]]
    .filter((coordinates) => coordinates.every((value) => value >= 0 && value < size))
    .map((coordinates) => formatVertex(...coordinates));
}

/** Delete the chain at `vertex` from `position` if it has no liberties. */
function removeCapturedChain(position, size, vertex) {
  const chain = new Set([vertex]);
  for (const stone of chain) {
    for (const neighbour of listNeighbours(stone, size)) {
      if (!position.has(neighbour)) return;
      if (position.get(neighbour) === position.get(vertex)) chain.add(neighbour);
    }
  }
  chain.forEach((stone) => position.delete(stone));
}

/** Play a move in `position`, which is modified, and remove the chains that it captures. Legality is not checked. */
function playMove(position, size, { colour, vertex }) {
  if (vertex === "pass") return;
  position.set(vertex, colour);
  for (const neighbour of listNeighbours(vertex, size)) {
    if (position.get(neighbour) === getOpponent(colour)) removeCapturedChain(position, size, neighbour);
  }
  removeCapturedChain(position, size, vertex);
}

/** Draws one position. Grid lines are 10 units apart. `onSelect(vertex)` is called when a point is clicked. */
class Board {
  constructor(size, starPoints, onSelect) {
    this.size = size;
    const extent = 10 * (size - 1);
    const margin = 11 + size / 6;
    const box = { x: -margin, y: -margin, width: extent + 2 * margin, height: extent + 2 * margin };
    this.content = createSvgElement("g");
    this.element = createSvgElement(
      "svg",
      { class: "board", viewBox: Object.values(box).join(" "), role: "img", "aria-label": "Board" },
      createSvgElement("rect", { class: "wood", rx: 2, ...box }),
    );
    for (let index = 0; index < size; index++) {
      const offset = 10 * index;
      this.element.append(createSvgElement("path", { class: "grid", d: `M0 ${offset}H${extent}M${offset} 0V${extent}` }));
      for (const edge of [-2.4 - margin / 2, extent + 2.4 + margin / 2]) {
        const attributes = { class: "coordinate", "font-size": 2.8 + size / 12 };
        this.element.append(
          createSvgElement("text", { ...attributes, x: offset, y: edge }, COLUMNS[index]),
          createSvgElement("text", { ...attributes, x: edge, y: offset }, size - index),
        );
      }
    }
    const stars = starPoints.map((vertex) => this.createMark(vertex, "star", createSvgElement("circle", { r: 0.9 })));
    this.element.append(...stars, this.content);
    this.element.addEventListener("click", (event) => {
      const { x, y } = new DOMPoint(event.clientX, event.clientY).matrixTransform(this.element.getScreenCTM().inverse());
      const [column, row] = [Math.round(x / 10), size - 1 - Math.round(y / 10)];
      if (Math.min(column, row) >= 0 && Math.max(column, row) < size) onSelect(formatVertex(column, row));
    });
  }

  /** Return a group of SVG `shapes` whose origin is at `vertex`. */
  createMark(vertex, className, ...shapes) {
    const [column, row] = parseVertex(vertex);
    const transform = `translate(${10 * column} ${10 * (this.size - 1 - row)})`;
    return createSvgElement("g", { class: className, transform, "data-vertex": vertex }, ...shapes);
  }

  /** Draw `position`, mark the stone at `lastVertex`, and put `marks`, which come from createMark, on top. */
  draw(position, lastVertex, marks = []) {
    const stones = [...position].map(([vertex, colour]) =>
      this.createMark(vertex, `stone ${colour}`, createSvgElement("circle", { r: 4.75 })),
    );
    if (position.has(lastVertex)) {
      const className = `last-move ${position.get(lastVertex)}`;
      stones.push(this.createMark(lastVertex, className, createSvgElement("circle", { r: 2.5 })));
    }
    this.content.replaceChildren(...stones, ...marks);
  }
}

/**
 * A board with buttons, a slider and key bindings, which replaces the content of `container`.
 * `onChange(moveNumber)` is called after each step, and `onSelect(vertex)` when a point is clicked.
 * Keys apply to the whole page while the board is displayed, so a page has one instance.
 */
class GameReplay {
  constructor(container, { onChange = () => {}, onSelect = () => {} } = {}) {
    Object.assign(this, { container, onChange, onSelect });
    const createButton = (label, path, offset) =>
      createElement(
        "button",
        { type: "button", title: label, "aria-label": label, onclick: () => this.showMove(this.moveNumber + offset) },
        createSvgElement("svg", { viewBox: "0 0 16 16" }, createSvgElement("path", { d: path })),
      );
    this.slider = createElement("input", {
      type: "range",
      "aria-label": "Move number",
      oninput: () => this.showMove(this.slider.valueAsNumber),
    });
    this.caption = createElement("output");
    this.controls = createElement(
      "div",
      { class: "replay-controls" },
      createButton("First move", "M4 3V13M12 3L7 8L12 13", -Infinity),
      createButton("Previous move", "M10 3L5 8L10 13", -1),
      this.caption,
      createButton("Next move", "M6 3L11 8L6 13", 1),
      createButton("Last move", "M12 3V13M4 3L9 8L4 13", Infinity),
      this.slider,
    );
    document.addEventListener("keydown", (event) => this.handleKey(event));
  }

  /** Load a game from `encode_game` in go_engine/game/replay_format.py. It opens at its last move by default. */
  loadGame(game, moveNumber = Infinity) {
    const parseMoves = (text) => splitWords(text).map((word) => ({ colour: word[0], vertex: word.slice(1) }));
    this.setupStones = parseMoves(game.setup_stones);
    this.moves = parseMoves(game.moves);
    this.board = new Board(game.size, splitWords(game.star_points), this.onSelect);
    this.slider.max = this.moves.length;
    this.container.replaceChildren(this.board.element, this.controls);
    this.showMove(moveNumber);
  }

  /** Return the position after `moveNumber` moves. */
  getPosition(moveNumber) {
    const position = new Map(this.setupStones.map(({ colour, vertex }) => [vertex, colour]));
    for (const move of this.moves.slice(0, moveNumber)) playMove(position, this.board.size, move);
    return position;
  }

  showMove(moveNumber) {
    this.slider.value = this.moveNumber = clamp(moveNumber, 0, this.moves.length);
    const move = this.moves[this.moveNumber - 1];
    this.caption.value = move ? `${this.moveNumber}. ${COLOUR_NAMES[move.colour]} ${move.vertex}` : "Start";
    this.board.draw(this.getPosition(this.moveNumber), move?.vertex);
    this.onChange(this.moveNumber);
  }

  handleKey(event) {
    const step = event.shiftKey ? 10 : 1;
    const offset = { ArrowLeft: -step, ArrowRight: step, Home: -Infinity, End: Infinity }[event.key];
    if (!offset || !isPageShortcut(event) || !this.controls.checkVisibility()) return;
    event.preventDefault();
    this.showMove(this.moveNumber + offset);
  }
}

/** Return whether a key press is neither a browser shortcut nor input to a text field or a list. */
function isPageShortcut(event) {
  const isTextInput = event.target.matches("select, textarea, input:not([type=range], [type=checkbox], [type=radio])");
  return !(isTextInput || event.altKey || event.ctrlKey || event.metaKey);
}

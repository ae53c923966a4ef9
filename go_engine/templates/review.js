// The review page. go_engine/review/report.py defines the data. The board shows the position after a move, and the
// candidates are the alternatives to that move.

const OWNERSHIP_ZERO = "k".charCodeAt(0); // The letters a to u are the values -1 to 1.
const MIN_VISIBLE_OWNERSHIP = 0.15;

const getElement = (elementId) => document.getElementById(elementId);
const createButton = (content, onclick, attributes = {}) =>
  createElement("button", { type: "button", onclick, ...attributes }, ...[content].flat());
const formatLead = (lead) => (lead ? `${lead > 0 ? "B" : "W"}+${Math.abs(lead).toFixed(1)}` : "Even");
const formatPercentage = (fraction) => `${Math.round(100 * fraction)}%`;

function formatGain(points) {
  const digitCount = Math.abs(points) < 9.95 ? 1 : 0;
  return points ? (points > 0 ? "+" : "−") + Math.abs(points).toFixed(digitCount) : "0";
}

function createTable(headings, rows) {
  const createRow = (tag, cells) => createElement("tr", {}, ...cells.map((cell) => createElement(tag, {}, cell)));
  return createElement("table", {}, createRow("th", headings), ...rows.map((cells) => createRow("td", cells)));
}

class ReviewView {
  constructor({ games, loss_headings: lossHeadings }) {
    Object.assign(this, { games, lossHeadings, variation: null, quiz: null });
    this.replay = new GameReplay(getElement("replay"), {
      onChange: () => this.showVariation(null),
      onSelect: (vertex) => this.selectVertex(vertex),
    });
    const showMove = (moveNumber) => this.replay.showMove(moveNumber);
    this.leadGraph = new Graph(getElement("lead-graph"), "Lead", showMove);
    this.winrateGraph = new Graph(getElement("winrate-graph"), "Winrate", showMove);
    getElement("show-candidates").onchange = getElement("show-ownership").onchange = () => this.render();
    getElement("previous-mistake").onclick = () => showMove(this.findMistake(-1).number);
    getElement("next-mistake").onclick = () => showMove(this.findMistake(1).number);
    getElement("start-quiz").onclick = () => this.startQuiz();
    getElement("game-select").onchange = (event) => this.loadGame(event.target.selectedIndex, 0);
    for (const button of document.querySelectorAll("[data-game]")) {
      button.onclick = () => {
        this.loadGame(Number(button.dataset.game), Number(button.dataset.move));
        getElement("review").scrollIntoView();
      };
    }
    document.addEventListener("keydown", (event) => this.handleKey(event));
    getElement("review").hidden = false;
    this.loadGame(0, 0);
  }

  loadGame(gameIndex, moveNumber) {
    this.game = this.games[gameIndex];
    getElement("game-select").selectedIndex = gameIndex;
    getElement("metadata").textContent = this.game.metadata.join(" · ");
    getElement("notes").replaceChildren(...this.game.notes.map((note) => createElement("p", {}, note)));
    this.setQuiz(null);
    this.setPlayerFilter(this.game.player_colour);
    this.replay.loadGame(this.game.record, moveNumber);
  }

  /** Limit the mistakes, the quiz and the losses to `colour`, or to neither player if it is null. */
  setPlayerFilter(colour) {
    const { game } = this;
    this.mistakes = game.moves.filter((move) => move.points_lost && (colour ?? move.colour) === move.colour);
    this.worstMistakes = game.worst[colour ?? "both"].map((number) => game.moves[number - 1]);
    const createOption = (option) => {
      const attributes = { "aria-pressed": option === colour, class: option ? `colour ${option}` : "" };
      const select = () => (this.setPlayerFilter(option), this.render());
      return createButton(COLOUR_NAMES[option] ?? "Both", select, attributes);
    };
    getElement("player-filter").replaceChildren(...[null, "B", "W"].map(createOption));
    const createLossTable = (player) => {
      const heading = createElement("b", { class: `colour ${player}` }, game.names[player]);
      return createTable([heading, ...this.lossHeadings.slice(1)], game.phase_rows[player]);
    };
    getElement("phases").replaceChildren(...(colour ? [colour] : ["B", "W"]).map(createLossTable));
    const limit = 10 * Math.ceil(game.positions.reduce((maximum, { lead }) => Math.max(maximum, Math.abs(lead)), 1) / 10);
    this.leadGraph.draw(game.positions.map(({ lead }) => 0.5 + lead / (2 * limit)), this.mistakes, ` (±${limit} points)`);
    this.winrateGraph.draw(game.positions.map(({ winrate }) => winrate), []);
  }

  /** The move that led to the displayed position. It is undefined at the start. */
  get move() {
    return this.game.moves[this.replay.moveNumber - 1];
  }

  /** Return the nearest mistake after the current move if `direction` is 1, or before it if that is -1. */
  findMistake(direction) {
    const mistakes = this.mistakes.filter(({ number }) => direction * (number - this.replay.moveNumber) > 0);
    return mistakes.at(direction > 0 ? 0 : -1);
  }

  selectVertex(vertex) {
    if (this.quiz) return this.quiz.checkGuess(vertex);
    const isSelectable = !this.variation && getElement("show-candidates").checked;
    const candidate = isSelectable && this.move?.candidates.find((option) => option.vertex === vertex);
    this.showVariation(candidate ? this.createCandidateLine(this.move, candidate) : null);
  }

  handleKey(event) {
    if (!isPageShortcut(event)) return;
    if (event.key === "Escape") return this.quiz ? this.endQuiz() : this.showVariation(null);
    if (this.quiz) return;
    const elementId = {
      n: "next-mistake", p: "previous-mistake", b: "better-line", r: "refutation", c: "show-candidates", o: "show-ownership",
    }[event.key.toLowerCase()];
    getElement(elementId)?.click();
  }

  startQuiz() {
    this.setQuiz(new Quiz(this, this.worstMistakes.toSorted((a, b) => a.number - b.number)));
    this.quiz.askQuestion(0);
    getElement("review").scrollIntoView();
  }

  endQuiz() {
    this.setQuiz(null);
    this.showVariation(null);
  }

  setQuiz(quiz) {
    this.quiz = quiz;
    getElement("quiz").hidden = !quiz;
    getElement("review").classList.toggle("in-quiz", Boolean(quiz));
    getElement(quiz ? "move" : "quiz").replaceChildren();
  }

  // A variation is a line of alternating moves that starts after `baseMoveNumber` moves of the game.

  createCandidateLine(move, candidate) {
    return { kind: "alternative", move, baseMoveNumber: move.number - 1, colour: move.colour, line: candidate.line };
  }

  createBetterLine(move) {
    return this.createCandidateLine(move, move.candidates[0]);
  }

  createRefutation(move) {
    const colour = getOpponent(move.colour);
    return { kind: "refutation", move, baseMoveNumber: move.number, colour, line: move.refutation };
  }

  isShowing({ kind, line }) {
    return this.variation?.kind === kind && this.variation.line === line;
  }

  /** Display the first `stepCount` moves of `variation`, or the game if it is null. */
  showVariation(variation, stepCount = Infinity) {
    this.variation = variation && { ...variation, stepCount };
    this.render();
  }

  createVariationButton(content, variation, attributes) {
    const isShown = this.isShowing(variation);
    const toggle = () => this.showVariation(isShown && !this.quiz ? null : variation);
    return createButton(content, toggle, { "aria-pressed": isShown, ...attributes });
  }

  /** Return the buttons for the two lines of a mistake, and one for each move of the displayed variation. */
  createVariationControls(move) {
    const elements = [];
    if (move.points_lost) {
      const [betterLine, refutation] = [this.createBetterLine(move), this.createRefutation(move)];
      const buttons = [
        this.createVariationButton(`Better: ${move.candidates[0].vertex}`, betterLine, { id: "better-line" }),
        this.createVariationButton(`Punishment: ${splitWords(move.refutation)[0]}`, refutation, { id: "refutation" }),
      ];
      elements.push(createElement("div", { class: "actions" }, ...buttons));
    }
    if (this.variation) {
      const { variation } = this;
      const vertices = splitWords(variation.line);
      const buttons = vertices.map((vertex, index) =>
        createButton(`${index + 1} ${vertex}`, () => this.showVariation(variation, index + 1), {
          class: `colour ${index % 2 ? getOpponent(variation.colour) : variation.colour}`,
          "aria-pressed": index + 1 === Math.min(variation.stepCount, vertices.length),
        }),
      );
      elements.push(createElement("div", { id: "steps", class: "chips actions" }, ...buttons));
    }
    return elements;
  }

  render() {
    if (this.variation) this.drawVariation();
    else this.drawGamePosition();
    if (this.quiz) return this.variation && this.quiz.renderAnswer();
    const { moveNumber } = this.replay;
    const { lead, winrate } = this.game.positions[moveNumber];
    this.leadGraph.showMove(moveNumber, formatLead(lead));
    this.winrateGraph.showMove(moveNumber, `Black ${formatPercentage(winrate)}`);
    getElement("move").replaceChildren(...(this.move ? this.describeMove(this.move) : this.describeStart()));
    this.renderMistakeList();
  }

  describeStart() {
    const text = "Step through the game, select a point of a graph, or go to a mistake.";
    return [createElement("h2", {}, "Start of the game"), createElement("p", { class: "faint" }, text)];
  }

  describeMove(move) {
    let verdict = createElement("span", { class: "faint" }, "No clear loss");
    if (move.points_lost) verdict = createElement("b", { class: "loss" }, `Lost ${move.points_lost.toFixed(1)} points`);
    else if (move.vertex === move.candidates[0]?.vertex) verdict = createElement("b", { class: "good" }, "Engine's choice");
    const title = createElement("h2", { class: `colour ${move.colour}` }, `Move ${move.number}: ${move.vertex}`);
    const rows = move.candidates.map((candidate) => {
      const label = candidate.vertex + (candidate.vertex === move.vertex ? " (played)" : "");
      const winrate = move.colour === "B" ? candidate.winrate : 1 - candidate.winrate;
      const button = this.createVariationButton(label, this.createCandidateLine(move, candidate), { class: "link" });
      return [button, formatGain(candidate.gain), formatLead(candidate.lead), formatPercentage(winrate)];
    });
    const hasTable = rows.length && getElement("show-candidates").checked;
    return [
      createElement("div", { class: "card-heading" }, title, verdict),
      ...this.createVariationControls(move),
      hasTable ? createTable(["Candidate", "Points", "Lead", `${COLOUR_NAMES[move.colour]} wins`], rows) : "",
      move.comment ? createElement("p", { class: "comment" }, move.comment) : "",
    ];
  }

  renderMistakeList() {
    const buttons = this.worstMistakes.map((move) => {
      const content = [`${move.number} `, createElement("b", { class: "loss" }, formatGain(-move.points_lost))];
      const select = () => {
        this.replay.showMove(move.number);
        this.replay.board.element.scrollIntoView({ block: "nearest" });
      };
      return createButton(content, select, { class: `colour ${move.colour}`, "aria-pressed": move === this.move });
    });
    const emptyText = createElement("span", { class: "faint" }, this.mistakes.length ? "" : "None was found.");
    getElement("mistakes").replaceChildren(...buttons, emptyText);
    getElement("start-quiz").disabled = !buttons.length;
    getElement("previous-mistake").disabled = !this.findMistake(-1);
    getElement("next-mistake").disabled = !this.findMistake(1);
  }

  createRing(vertex, className) {
    return this.replay.board.createMark(vertex, className, createSvgElement("circle", { r: 4.6 }));
  }

  createLabel(vertex, className, text) {
    const shapes = [createSvgElement("circle", { r: 4.7 }), createSvgElement("text", {}, text)];
    return this.replay.board.createMark(vertex, className, ...shapes);
  }

  drawGamePosition() {
    const { move, replay } = this;
    const position = replay.getPosition(replay.moveNumber);
    const marks = [];
    if (!this.quiz && getElement("show-ownership").checked) marks.push(...this.createOwnershipMarks(position));
    if (!this.quiz && move) {
      const candidates = getElement("show-candidates").checked ? move.candidates : [];
      for (const [index, { vertex, gain }] of candidates.entries()) {
        if (vertex === "pass" || vertex === move.vertex) continue;
        marks.push(this.createLabel(vertex, index ? "candidate" : "candidate best", index ? formatGain(gain) : "best"));
      }
      if (move.points_lost && move.vertex !== "pass") marks.push(this.createRing(move.vertex, "mistake-ring"));
    }
    replay.board.draw(position, move?.vertex, marks);
  }

  /** Return a square for each point with a likely owner, except for that owner's own stones. */
  createOwnershipMarks(position) {
    const { board, moveNumber } = this.replay;
    return [...this.game.positions[moveNumber].ownership].flatMap((letter, index) => {
      const ownership = (letter.charCodeAt(0) - OWNERSHIP_ZERO) / 10;
      const [owner, vertex] = [ownership > 0 ? "B" : "W", formatVertex(index % board.size, Math.floor(index / board.size))];
      if (Math.abs(ownership) < MIN_VISIBLE_OWNERSHIP || position.get(vertex) === owner) return [];
      const width = 1.2 + 3.3 * Math.abs(ownership);
      const square = createSvgElement("rect", { x: -width / 2, y: -width / 2, width, height: width, opacity: 0.8 });
      return board.createMark(vertex, `ownership ${owner}`, square);
    });
  }

  drawVariation() {
    const { kind, move, baseMoveNumber, line, stepCount } = this.variation;
    const { board } = this.replay;
    const position = this.replay.getPosition(baseMoveNumber);
    const stepNumbers = new Map(); // A point that is played twice shows its later number.
    let { colour } = this.variation;
    for (const [index, vertex] of splitWords(line).slice(0, stepCount).entries()) {
      playMove(position, board.size, { colour, vertex });
      stepNumbers.set(vertex, index + 1);
      colour = getOpponent(colour);
    }
    const marks = [...stepNumbers]
      .filter(([vertex]) => position.has(vertex))
      .map(([vertex, number]) => this.createLabel(vertex, `step ${kind} ${position.get(vertex)}`, number));
    if (move.points_lost && move.vertex !== "pass" && !stepNumbers.has(move.vertex)) {
      marks.push(this.createRing(move.vertex, "mistake-ring"));
    }
    board.draw(position, null, marks);
  }
}

new ReviewView(readJson("review-data"));

// The quiz: the position before each mistake, with the analysis hidden until the user finds a good move or gives up.

const MAX_GOOD_MOVE_LOSS = 1.5; // A candidate within this many points of the best move is a correct answer too.

class Quiz {
  /** `view` is the ReviewView, and `mistakes` are the moves to ask about. */
  constructor(view, mistakes) {
    Object.assign(this, { view, mistakes, index: 0, firstTryCount: 0 });
  }

  askQuestion(index) {
    Object.assign(this, { index, move: this.mistakes[index], guessCount: 0, isRevealed: false });
    this.view.replay.showMove(this.move.number - 1);
    this.render(createElement("p", {}, "Select a point on the board."));
  }

  checkGuess(vertex) {
    const { move, view } = this;
    if (this.isRevealed || view.replay.getPosition(move.number - 1).has(vertex)) return;
    this.guessCount++;
    const candidate = move.candidates.find((option) => option.vertex === vertex);
    if (vertex !== move.vertex && candidate && candidate.gain >= -MAX_GOOD_MOVE_LOSS) {
      this.firstTryCount += this.guessCount === 1;
      const text = candidate === move.candidates[0] ? "is the engine's choice." : "is as good as the engine's choice.";
      this.revealAnswer(createElement("p", { class: "good" }, `Correct: ${vertex} ${text}`));
      return;
    }
    let text = `The engine did not consider ${vertex}.`;
    if (vertex === move.vertex) text = `${vertex} is the move of the game.`;
    else if (candidate) text = `${vertex} is ${(-candidate.gain).toFixed(1)} points worse than the best move.`;
    view.replay.showMove(move.number - 1);
    if (vertex !== "pass") view.replay.board.content.append(view.createRing(vertex, "guess"));
    this.render(createElement("p", { class: "loss" }, `${text} Try again.`));
  }

  revealAnswer(verdict = "") {
    this.isRevealed = true;
    const { move, view } = this;
    const text = `In the game, ${move.vertex} lost ${move.points_lost.toFixed(1)} points.`;
    this.renderAnswer = () => this.render(verdict, createElement("p", {}, text), ...view.createVariationControls(move));
    view.showVariation(view.createBetterLine(move));
  }

  render(...feedback) {
    const { move, mistakes, index, isRevealed } = this;
    const isLast = index === mistakes.length - 1;
    const buttons = isRevealed ? [] : [
      createButton("Pass", () => this.checkGuess("pass")),
      createButton("Show answer", () => this.revealAnswer()),
    ];
    if (!isLast) {
      const attributes = isRevealed ? { class: "primary" } : {};
      buttons.push(createButton(isRevealed ? "Next" : "Skip", () => this.askQuestion(index + 1), attributes));
    }
    buttons.push(createButton("End quiz", () => this.view.endQuiz()));
    const progress = `Question ${index + 1} of ${mistakes.length} · ${this.firstTryCount} right at the first try`;
    getElement("quiz").replaceChildren(
      createElement("h2", { class: `colour ${move.colour}` }, `${COLOUR_NAMES[move.colour]} to play move ${move.number}`),
      createElement("p", { class: "faint" }, progress),
      ...feedback,
      createElement("div", { class: "actions" }, ...buttons),
    );
  }
}

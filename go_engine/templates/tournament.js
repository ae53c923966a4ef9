// The report's list of games, with filters, pages and a board. Only one page of rows exists in the document at a time.

const PAGE_SIZE = 15;

/** Lists the games that `_encode_game_list` in go_engine/tournament/report.py describes. */
class GameBrowser {
  constructor({ names, board, move_words: moveWords, games }) {
    Object.assign(this, { names, board, moveWords });
    this.games = games.map(([label, black, white, result, termination, comment, date, setupStones, moves]) => (
      { label, black, white, result, termination, comment, date, setupStones, moves }
    ));
    this.boardContainer = document.getElementById("game-board");
    this.replay = new GameReplay(this.boardContainer);
    const terminations = [...new Set(this.games.map((game) => game.termination))].sort();
    this.filters = [
      this.createFilter("Any player", names.entries()),
      this.createFilter("Any opponent", names.entries()),
      this.createFilter("Any ending", terminations.map((termination) => [termination, termination])),
    ];
    document.getElementById("game-filters").append(...this.filters);
    this.applyFilters();
  }

  createFilter(label, entries) {
    const options = [["", label], ...entries].map(([value, text]) => createElement("option", { value }, text));
    return createElement("select", { "aria-label": label, onchange: () => this.applyFilters() }, ...options);
  }

  applyFilters() {
    const [player, opponent, termination] = this.filters.map((filter) => filter.value);
    const isMatch = (filterValue, value) => filterValue === "" || filterValue === String(value);
    const hasPlayers = (first, second) => isMatch(player, first) && isMatch(opponent, second);
    this.filteredGames = this.games.filter(
      (game) =>
        isMatch(termination, game.termination) &&
        (hasPlayers(game.black, game.white) || hasPlayers(game.white, game.black)),
    );
    if (this.filteredGames.length) this.showGame(this.filteredGames[0]);
    this.showPage(0);
  }

  showPage(startIndex) {
    const gameCount = this.filteredGames.length;
    const endIndex = Math.min(startIndex + PAGE_SIZE, gameCount);
    const rows = this.filteredGames.slice(startIndex, endIndex).map((game) => this.createRow(game));
    document.getElementById("game-rows").replaceChildren(...rows);
    const createButton = (text, newStartIndex) => {
      const button = createElement("button", { type: "button", onclick: () => this.showPage(newStartIndex) }, text);
      button.disabled = newStartIndex < 0 || newStartIndex >= gameCount;
      return button;
    };
    document.getElementById("game-pager").replaceChildren(
      createButton("Previous", startIndex - PAGE_SIZE),
      createElement("span", {}, gameCount ? `${startIndex + 1} to ${endIndex} of ${gameCount}` : "No games"),
      createButton("Next", startIndex + PAGE_SIZE),
    );
  }

  createRow(game) {
    const selectRow = () => {
      for (const otherRow of row.parentElement.children) otherRow.ariaCurrent = String(otherRow === row);
      this.showGame(game);
      document.getElementById("game-viewer").scrollIntoView({ block: "nearest" });
    };
    const result = game.termination === "adjudication" ? `${game.result} adj.` : game.result;
    const texts = [game.label, this.names[game.black], this.names[game.white], result === "0" ? "Draw" : result];
    const row = createElement(
      "tr",
      {
        tabindex: 0,
        "aria-current": game === this.selectedGame,
        onclick: selectRow,
        onkeydown: (event) => event.key === "Enter" && selectRow(),
      },
      ...texts.map((text) => createElement("td", {}, text)),
    );
    return row;
  }

  showGame(game) {
    this.selectedGame = game;
    document.getElementById("game-caption").replaceChildren(
      `Game ${game.label}: ${this.names[game.black]} (Black) against ${this.names[game.white]} (White)`,
      createElement("div", { class: "faint" }, [game.date, game.result, game.comment].filter(Boolean).join(" · ")),
    );
    if (game.moves === null) {
      this.boardContainer.replaceChildren("The SGF file of this game was missing or corrupt.");
    } else {
      const [setupStones, moves] = [game.setupStones, game.moves].map((text) => this.decodeMoves(text));
      this.replay.loadGame({ ...this.board, setup_stones: setupStones, moves });
    }
  }

  /** Convert packed moves, as little-endian 16-bit integers in Base64, to the words that GameReplay reads. */
  decodeMoves(text) {
    const bytes = Uint8Array.from(atob(text), (character) => character.charCodeAt(0));
    return Array.from(new Uint16Array(bytes.buffer), (move) => this.moveWords[move]).join(" ");
  }
}

new GameBrowser(readJson("game-list"));

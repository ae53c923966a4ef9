// Drives the engine named on the command line as Sabaki does, and prints a log as JSON.
const {Controller, ControllerStateTracker, Command} = require('@sabaki/gtp')

const controller = new Controller(process.argv[2], process.argv.slice(3))
const tracker = new ControllerStateTracker(controller)
const log = {sent: [], errors: [], stderr: '', analysis: [], game: []}
const parseCommands = (...lines) => lines.map(Command.fromString)
const sendCommand = async (line, subscriber) =>
  (await controller.sendCommand(Command.fromString(line), subscriber)).content

async function syncState(state) {
  await tracker.sync(state)
  return {
    black: await sendCommand('list_stones b'),
    white: await sendCommand('list_stones w'),
    komi: await sendCommand('get_komi'),
  }
}

async function main() {
  controller.on('stderr', ({content}) => (log.stderr += content))
  controller.on('command-sent', async ({command, getResponse}) => {
    log.sent.push(command.name)
    if ((await getResponse()).error) log.errors.push(command)
  })
  controller.start()
  await Promise.all(['name', 'version', 'protocol_version', 'list_commands'].map(line => sendCommand(line)))

  const opening = parseCommands('set_free_handicap C3 G7', 'play W G3', 'play B E5')
  log.handicap = await syncState({komi: 0.5, boardsize: [9, 9], history: opening})
  log.undone = await syncState({history: opening.slice(0, 2)})
  log.newKomi = await syncState({komi: -4})
  const problem = parseCommands('set_free_handicap A1 B1 B2', 'play W D4', 'play W E4')
  log.setUp = await syncState({komi: 0, boardsize: [13, 13], history: problem})

  let interruption
  await sendCommand('kata-analyze B 5', ({line}) => {
    if (line.startsWith('info ') && log.analysis.push(line) === 3) interruption = sendCommand('protocol_version')
  })
  log.afterAnalysis = await interruption

  await syncState({komi: 6.5, boardsize: [9, 9], history: []})
  while (log.game.slice(-2).join() !== 'pass,pass') {
    await sendCommand(`kata-genmove_analyze ${'BW'[log.game.length % 2]} 50`, ({line}) => {
      if (line.startsWith('play ')) log.game.push(line.slice('play '.length))
    })
  }
  await sendCommand('final_score')
  log.trackedMoves = tracker.state.history.length
  await controller.stop()
  console.log(JSON.stringify(log))
}

main().catch(error => {
  console.error(error)
  process.exit(1)
})

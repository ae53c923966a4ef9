from concurrent.futures import Future

from training.loop.round_queue import RoundQueue


def test_asynchronous_actors_play_on_and_a_stalled_round_delays_no_other():
    futures = []

    def submit_round(round_index):
        futures.append(Future())
        if round_index == 1:
            futures[-1].set_result("first")
        return futures[-1]

    rounds = RoundQueue(submit_round, worker_count=2, is_asynchronous=True)
    assert rounds.collect_results(blocks=True) == {1: "first"}
    assert sum(not future.done() for future in futures) == 4
    assert rounds.collect_results(blocks=False) == {}
    futures[4].set_result("second")
    assert rounds.collect_results(blocks=False) == {4: "second"}
    rounds.cancel_rounds()
    assert futures[0].cancelled()


def test_synchronous_actors_play_only_while_the_learner_waits():
    def submit_round(round_index):
        future = Future()
        future.set_result(-round_index)
        return future

    rounds = RoundQueue(submit_round, worker_count=2, is_asynchronous=False)
    assert rounds.collect_results(blocks=False) == {}
    assert rounds.collect_results(blocks=True) == {0: 0, 1: -1}
    assert rounds.next_round == 2

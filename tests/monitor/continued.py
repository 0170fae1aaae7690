"""What a stored monitor goes on to answer. Each fixture's answers are its own release's."""

import numpy as np

import demur


def continued(path):
    """Labels the queue, decides 300 more items with late labels, and gives all that was said."""
    random, said = np.random.default_rng(0), []
    with demur.Monitor.open(path) as monitor:
        classes = monitor.status().classes
        for piece in range(6):
            waiting = [each.id for each in monitor.queue(1000)][: 5 + 10 * piece]
            monitor.label_many(waiting, [classes[int(random.random() < 0.3)] for _ in waiting])
            ids = [f"new {piece} {n}" for n in range(50)]
            answers = monitor.decide_many(random.integers(1, 64, 50) / 64, ids=ids)
            kinds = (
                "?" if a.query else "".join(str(classes.index(c)) for c in a.set) for a in answers
            )
            status = monitor.status()
            said.append(
                {
                    "sets": " ".join(kinds),
                    "reviews": sum(answer.review for answer in answers),
                    "counts": [status.rounds, status.queries, status.pending, status.queued],
                    "bounds": [round(status.coverage_low, 9), round(status.coverage_high, 9)],
                    "alarms": list(status.alarms),
                }
            )
    return said

"""What every simulated robot shares: its own log, which is the truth about what ran, and seeded faults."""

import random
from pathlib import Path

YIELD = 87.31
SPEC = """
name = "faults"
batch_size = 2

[parameters.loading]
type = "number"
range = [0, 10]
step = 0.1

[parameters.temperature]
type = "number"
range = [300, 500]
step = 5

[objectives.y]
"""


class Robot:
    """All its state is in the log, so another process can make the same robot from the same arguments."""

    def __init__(self, log, seed=0, rate=0.0):
        self.log, self.seed, self.rate = Path(log), int(seed), float(rate)
        self.log.touch()

    def note(self, event, subject=""):
        with self.log.open("a") as stream:
            stream.write(f"{event} {subject}\n")

    def noted(self, event):
        lines = (line.partition(" ") for line in self.log.read_text().splitlines())
        return [subject for name, _, subject in lines if name == event]

    def run(self, id):
        """Equal yields keep the planner to its cheap first design. The note tells the results apart."""
        self.note("ran", id)
        return {"notes": f"made as {id}", "y": YIELD}

    def runs(self):
        return self.noted("ran")

    def acknowledged(self, id):
        self.note("acknowledged", id)

    def fault(self, *kinds):
        """The fault to inject now, if any. The first chance is always taken, so that a short test has one."""
        draw = random.Random(f"{self.seed} {(earlier := len(self.noted('drew')))}")
        self.note("drew")
        if draw.random() * bool(earlier) >= self.rate or self.noted("calm"):
            return None
        self.note("fault", kind := draw.choice(kinds))
        return kind

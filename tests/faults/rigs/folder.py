"""A robot that removes each job once it has read it, and runs whatever is marked."""

import csv
import itertools
import threading
import time
from contextlib import contextmanager, suppress


@contextmanager
def rig(robot, folder):
    share, stop, numbers = folder / "share", threading.Event(), itertools.count()
    for part in ("in", "out"):
        (share / part).mkdir(parents=True)

    def report(id, text, fault):
        path = share / "out" / f"{id}.{next(numbers)}.csv"

        def mark():
            (partial := path.with_suffix(".part")).write_text(f"bytes={len(text)}")
            partial.replace(f"{path}.ready")

        if fault in ("truncate", "drop"):
            path.write_text(text.partition("7.31")[0])
            if fault == "drop":  # The share loses its connection, and the marker gets there before the rest.
                mark()
        if fault:
            time.sleep(0.2)
        path.write_text(text)
        mark()

    def work():
        while not stop.wait(0.02):
            for marker in sorted(share.glob("in/*.ready")):
                job = marker.with_suffix("")
                ids = [row["id"] for row in csv.DictReader(job.read_text().splitlines())]
                marker.unlink()
                job.unlink()
                for id in ids:
                    text = "id,notes,y\n{id},{notes},{y}\n".format(id=id, **robot.run(id))
                    fault = robot.fault("drop", "duplicate", "delay", "truncate")
                    for _ in range(2 if fault == "duplicate" else 1):
                        report(id, text, fault)
            for path in list(share.glob("out/taken/*.csv")):
                robot.acknowledged(path.name.partition(".")[0])
                with suppress(FileNotFoundError):
                    path.unlink()

    thread = threading.Thread(target=work, daemon=True)
    thread.start()
    try:
        yield '[lab]\nplugin = "folder"\noutbox = "share/in"\ninbox = "share/out"\n'
    finally:
        stop.set()
        thread.join()

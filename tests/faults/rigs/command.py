"""Run as a script, this is the program."""

import json
import os
import signal
import sys
import time
from contextlib import contextmanager
from pathlib import Path


@contextmanager
def rig(robot, folder):
    # -I keeps this folder, with its http.py, off the program's path.
    command = [sys.executable, "-I", "-S", __file__, *map(str, [robot.log, robot.seed, robot.rate])]
    yield f'[lab]\nplugin = "command"\nworkers = 2\ncommand = {json.dumps(command)}\n'


def main():
    sys.path.append(str(Path(__file__).parents[1]))
    from robot import Robot

    robot = Robot(*sys.argv[1:])
    answer = json.dumps(robot.run(json.load(sys.stdin)["id"]))
    match robot.fault("drop", "duplicate", "delay", "truncate", "forget"):
        case "drop":
            os.kill(os.getpid(), signal.SIGKILL)
        case "forget" if (worker := os.getppid()) == os.getsid(0):
            os.kill(worker, signal.SIGKILL)
        case "duplicate":
            print(answer)
        case "delay":
            time.sleep(0.3)
        case "truncate":
            answer = answer[:-5]
    print(answer)


if __name__ == "__main__":
    main()

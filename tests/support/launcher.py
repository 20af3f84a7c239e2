"""The command, on a wall clock that is shifted by the seconds in the file CLOCK_FILE.

Each worker imports this module again, so its clock follows the daemon's.
"""

import os
import time
from pathlib import Path
from threading import Thread

CLOCK = Path(os.environ["CLOCK_FILE"])


def _follow(shift):
    """The shift now in force."""
    wanted = float(CLOCK.read_text()) if CLOCK.exists() else 0.0
    if wanted != shift:
        import time_machine

        time_machine.travel(time.time() - shift + wanted).start()
    return wanted


def _keep_following(shift):
    while True:
        time.sleep(0.2)
        shift = _follow(shift)


Thread(target=_keep_following, args=(_follow(0.0),), daemon=True).start()

if __name__ == "__main__":
    from monitor.cli import main

    main()

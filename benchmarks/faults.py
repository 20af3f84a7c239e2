"""Kills, restarts and failing mail, against real servers on loopback. Any harm done raises.

python -m benchmarks.faults [--kills 100] [--small-disk FOLDER]
"""

import argparse
import random
from pathlib import Path
from tempfile import TemporaryDirectory

from tests.support.deployment import file_source
from tests.support.kills import Kills
from tests.support.ordeal import ordeal
from tests.support.postgres import Postgres
from tests.support.smtp import Smtp

ON_POSTGRESQL = [
    "store_restarts_mid_commit",
    "warehouse_restarts_mid_query",
    "daemon_is_killed_mid_query",
    "smtp_is_down",
    "smtp_answers_4xx",
    "smtp_answers_5xx",
    "one_recipient_is_refused",
    "smtp_has_a_bad_certificate",
    "clock_is_put_back",
    "a_month_of_downtime",
]


def kill(folder, count, store, new_database=None):
    """Half of the kills come at a random time, and half before a random statement or commit.

    By time alone, nearly all would fall in the drawing of the mail.
    """
    rng, landed, repeats = random.Random(0), 0, 0
    with Smtp(folder) as smtp:
        kills = Kills(folder, file_source(folder, months=14), smtp, new_database)
        steps = rng.sample(range(1, kills.steps + 1), kills.steps)
        while landed < count:
            if landed % 2 and steps:
                was_killed, repeated = kills.trial(step=steps.pop())
            else:
                was_killed, repeated = kills.trial(after=rng.uniform(0, kills.seconds))
            landed, repeats = landed + was_killed, repeats + repeated
    print(
        f"{store}: {landed} kills in a cycle of {kills.steps} statements and commits. History and "
        f"alerts equal an undisturbed run's; {repeats} unrecorded mails were repeated.",
        flush=True,
    )


def endure(folder, small_disk):
    with ordeal(folder("postgresql")) as faults:
        for name in ON_POSTGRESQL:
            getattr(faults, name)()
            print(f"{name.replace('_', ' ')}: recovered", flush=True)
    on_sqlite = folder("sqlite")
    with TemporaryDirectory(dir=small_disk) as disk, ordeal(on_sqlite, disk) as faults:
        for _ in range(2):
            faults.disk_is_full(small_disk and disk)
        print(f"disk is full ({'real' if small_disk else 'by a file size limit'}): recovered")
    print("History, alerts and mail equal an undisturbed run's, and no marker got out.", flush=True)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--kills", type=int, default=100, help="split between the two stores")
    parser.add_argument("--small-disk", help="a folder on a file system of under 64 MB, to fill")
    options = parser.parse_args()
    with TemporaryDirectory() as scratch:

        def folder(name):
            Path(scratch, name).mkdir()
            return Path(scratch, name)

        endure(folder, options.small_disk)
        if half := options.kills // 2:
            kill(folder("killed-sqlite"), half, "SQLite")
            with Postgres() as server:
                kill(folder("killed-pg"), options.kills - half, "PostgreSQL", server.new_database)


if __name__ == "__main__":
    main()

import faulthandler
import itertools
import logging
import os
import resource
import signal
import sys
import tempfile
import traceback
import warnings
from collections import Counter
from pathlib import Path

import click

from fuzz.cases import READERS, outcome


def cpu_seconds():
    """With those of child processes, in which STEP files are read."""
    return sum(os.times()[:4])


@click.command()
@click.argument("name", type=click.Choice(list(READERS)))
@click.option("--minutes", default=10.0, help="Of CPU time.")
@click.option("--first", default=1000, help="The number of the first case.")
@click.option("--gigabytes", default=4, help="The cap on the process's memory.")
def main(name, minutes, first, gigabytes):
    """Fuzz one reader. A case that takes a minute of CPU time, or twenty by the clock, is a hang and ends the run."""
    resource.setrlimit(resource.RLIMIT_DATA, (gigabytes << 30, gigabytes << 30))
    faulthandler.register(signal.SIGPROF, chain=True)
    logging.disable()
    warnings.simplefilter("ignore")
    counts, findings, slowest = Counter(), Counter(), (0.0, first)
    with tempfile.TemporaryDirectory() as folder:
        reader, end = READERS[name](Path(folder)), cpu_seconds() + 60 * minutes
        for number in itertools.count(first):
            signal.setitimer(signal.ITIMER_PROF, 60)
            faulthandler.dump_traceback_later(1200, exit=True)
            start = cpu_seconds()
            try:
                counts[outcome(reader, number)] += 1
            except Exception as error:
                ours = [f for f in traceback.extract_tb(error.__traceback__) if "site-packages" not in f.filename]
                ours = [f for f in ours if Path(f.filename).is_relative_to(Path(__file__).parents[2])][-3:]
                where = " < ".join(f"{Path(frame.filename).name}:{frame.lineno}" for frame in reversed(ours))
                findings[key := (type(error).__name__, where)] += 1
                if findings[key] == 1:
                    click.echo(f"case {number}: {' at '.join(key)}: {str(error)[:900]!a}")
            slowest = max(slowest, (cpu_seconds() - start, number))
            if cpu_seconds() > end:
                break
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss >> 10
    click.echo(f"{name}: cases {first} to {number}, {dict(counts)}, {findings.total()} findings.")
    click.echo(f"The slowest, {slowest[1]}, took {slowest[0]:.1f} s. Memory peaked at {peak} MB.")
    sys.exit(bool(findings))


main()

"""Deletes each sync of an example in turn. Wherever the output changes, check mode must name that array.

The arguments are the library that deletes a sync, the example's sources as a glob pattern, any MPI launcher, `--`,
and the example's command.
"""

import glob
import os
import re
import subprocess
import sys
from collections import defaultdict
from pathlib import Path

SYNC = re.compile(r"(?<![a-z_])(?:twinmem_)?(to_device|to_host|on_host|on_device|prefetch)\(")
# These parts of the output give times, count the bytes that were copied, or are twinmem's own report.
VARYING = re.compile(r" *[\d.e+-]+ ?(s|ms|us|[KMG]iB|evictions)(?![a-z])|^Label +Line.*", re.MULTILINE | re.DOTALL)


def run(**settings):
    environment = os.environ | settings
    result = subprocess.run(command, env=environment, capture_output=True, text=True, errors="replace", check=False)
    syncs = defaultdict(set)
    for name, array in re.findall(r"^sync (\S+) of (.*)$", result.stderr, re.MULTILINE):
        syncs[name].add(array)
    reports = [line for line in result.stderr.splitlines() if "twinmem: check" in line]
    return (result.returncode, sorted(VARYING.sub("", result.stdout).splitlines())), syncs, reports


library, sources, *command = sys.argv[1:]
separator = command.index("--")
command[separator] = "env"
command.insert(separator + 1, f"LD_PRELOAD={library}")

baseline, syncs, reports = run(TWINMEM_CHECK="on")
assert baseline[0] == 0, baseline
assert not reports, reports

seen = {(Path(file).name, int(line)) for file, line, *_ in (name.rsplit(":", 3) for name in syncs)}
written = {
    (Path(file).name, number)
    for file in glob.glob(sources)
    for number, line in enumerate(Path(file).read_text().splitlines(), 1)
    if SYNC.search(line.split("//")[0])
}
assert written, f"{sources} has no sync"
assert written <= seen, f"these syncs never ran: {written - seen}"

missed = []
for name, arrays in sorted(syncs.items()):
    checked, _, reports = run(TWINMEM_CHECK="on", TEST_DELETE_SYNC=name)
    found = next((report for report in reports if any(array in report for array in arrays)), None)
    if found:
        print(f"{name}: {found}")
    elif checked == baseline == run(TEST_DELETE_SYNC=name)[0]:
        print(f"{name}: the output is the same")
    else:
        missed.append((name, arrays, reports, checked, baseline))
assert not missed, missed

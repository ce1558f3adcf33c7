import os
import subprocess
import sys

PROGRAM = """\
import numpy as np
import twinmem
xp = __import__("cupy") if twinmem.backend() == "cuda" else np
u = twinmem.Array([100000], label="u")
u.host[...] = 1
u.to_device()
host, device = u.host, xp.from_dlpack(u.device)
for step in range(3):
    device += 1
    total = host.sum()
u.to_host()
import _bz2, tempfile
with tempfile.TemporaryFile() as file:
    host.tofile(file)
    device += 1
    file.seek(0)
    assert file.readinto(host) == host.nbytes and host[5] == 4
    device += 1
    file.write(host)
u.let_sides_differ()
device += 1
total = host.sum()
"""


def test_check_mode_names_the_scripts_lines(tmp_path, two_sides):
    script = tmp_path / "script.py"
    script.write_text(PROGRAM)
    run = [sys.executable, script]
    result = subprocess.run(run, env=os.environ | {"TWINMEM_CHECK": "on"}, capture_output=True, text=True, check=False)
    assert result.returncode == 0, result.stderr
    reports = [line for line in result.stderr.splitlines() if "check: the host" in line]
    assert len(reports) == 2, result.stderr
    assert f"the host at {script}:10 reads byte 0 of 'u'" in reports[0]
    assert f"allocated at {script}:4" in reports[0]
    assert f"to_device at {script}:6" in reports[0]
    assert f"the host at {script}:19 reads" in reports[1]
    assert f"{script}:10 has happened 3 times" in result.stderr

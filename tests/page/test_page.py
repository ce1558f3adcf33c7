"""Runs programs with TWINMEM_PROFILE, and reads their pages in Chromium."""

import json
import os
import pathlib
import re
import signal
import subprocess
import time

import pytest
from browser import Browser

SCENARIOS = os.environ["TEST_SCENARIOS"]
PLAIN_MPI = [os.environ["TEST_TWINMEM_RUN"], os.environ["TEST_PLAIN_MPI"]]
MIB = 1 << 20


@pytest.fixture(scope="module", autouse=True)
def backend_starts():
    subprocess.run([SCENARIOS, "nothing"], check=True)  # CTest skips the tests if this says that there is no GPU.


@pytest.fixture(scope="module")
def browser(tmp_path_factory):
    browser = Browser(os.environ["TEST_CHROMIUM"], tmp_path_factory.mktemp("chromium"))
    yield browser
    browser.close()


@pytest.fixture
def page(tmp_path):
    return tmp_path / "run.html"


def start(page, *command, **variables):
    settings = {**os.environ, "TWINMEM_PROFILE": str(page), **variables}
    return subprocess.Popen(command, env=settings, cwd=page.parent, stderr=subprocess.PIPE, text=True, errors="replace")


def finish(process, status=0):
    errors = process.communicate()[1]
    assert process.returncode == status, errors
    return errors


def run(page, scenario, status=0, **variables):
    return finish(start(page, SCENARIOS, scenario, **variables), status)


def mpirun(page, ranks, *command, status=0, **variables):
    finish(start(page, os.environ["TEST_MPIEXEC"], "-n", str(ranks), *command, **variables), status)


def under_srun(rank, ranks, step=0):
    return {"SLURM_PROCID": str(rank), "SLURM_STEP_NUM_TASKS": str(ranks), "SLURM_STEP_ID": str(step)}


def records(page):
    found = re.findall(r'^<script type="application/json" data-rank="(\d+)">(.*)</script>$', page.read_text(), re.M)
    return {int(rank): text for rank, text in found}


def line_with(comment):
    lines = pathlib.Path(__file__).with_name("scenarios.cpp").read_text().splitlines()
    return f"scenarios.cpp:{next(number for number, line in enumerate(lines, 1) if line.endswith(comment))}"


def coloured_pixels(browser):
    return browser.evaluate("""[...document.querySelectorAll("canvas")].map((canvas) => {
        const { data } = canvas.getContext("2d").getImageData(0, 0, canvas.width, canvas.height);
        return data.filter((red, i) => i % 4 === 0 && data[i + 3] === 255 && red !== data[i + 2]).length;
    })""")


def test_the_four_questions_are_answered_in_order(browser, page):
    run(page, "waste")
    browser.open(page)
    assert [heading[:2] for heading in browser.texts("h2")] == ["1.", "2.", "3.", "4."]
    assert line_with("the upload") in browser.text("#changes table")
    assert "peaked at 10 MiB, when table held the most, 8 MiB" in browser.text("#memory .answer")
    assert f"{line_with('the upload')} moved the most: 160 MiB to the device" in browser.text("#transfers .answer")
    assert "no halo exchange" in browser.text("#messages .answer")
    assert browser.texts(".alarm") == []
    assert not re.search(r"NaN|undefined|Infinity|null|\(s\)|\d us\b", browser.text("main"))
    browser.open(page, width=360)
    assert browser.evaluate("document.documentElement.scrollWidth") <= 360


def test_a_line_is_judged_by_all_its_labels(browser, page):
    run(page, "fields")
    browser.open(page)
    assert f"{line_with('each field')} moved the most: 15 MiB" in browser.text("#transfers .answer")
    (row,) = [row for row in browser.texts("#changes tr") if "Upload only" in row]
    assert "sums the line's 5 suggestions" in row


def test_plots_need_chart_js_and_tables_do_not(browser, page):
    run(page, "waste")
    if os.environ["TEST_CHART_JS"]:
        browser.open(page)
        assert [pixels > 1000 for pixels in coloured_pixels(browser)] == [True, True]
        assert "Chart.js Contributors" in page.read_text()
        page.write_text(re.sub("<script>.*?</script>", "", page.read_text(), count=1, flags=re.S))
    browser.open(page)
    assert browser.texts("canvas") == []
    assert "built without Chart.js" in browser.text("main")
    assert "scratch" in browser.text("#memory table")


def test_a_run_that_does_nothing_has_an_answer_to_each_question(browser, page):
    run(page, "nothing")
    browser.open(page)
    assert len(browser.texts("section .answer")) == 4
    assert browser.texts("table") == []


def test_labels_and_file_names_stay_text(browser, page):
    run(page, "hostile")
    browser.open(page)
    assert {
        "</script><script>document.title='broken'</script>",
        '<img src=missing.png onerror="throw 1">',
        "<!--<script>",
        'a\\x0a\\x00"b\ufffd',
        "__proto__",
        "<b>file.cpp:7",
    } <= set(browser.texts("#memory .name"))
    assert browser.texts("main img, main script, .name *") == []
    assert browser.evaluate("document.title") == "twinmem profile of page_scenarios"


def test_a_run_that_dies_of_out_of_memory_leaves_its_page(browser, page):
    assert "OutOfMemory" in run(page, "out_of_memory", -signal.SIGABRT, TWINMEM_DEVICE_BUDGET="64M")
    browser.open(page)
    assert "48 MiB for last straw, while hoard held the most, 40 MiB" in browser.text("#memory .alarm")
    assert browser.text("#changes .answer").startswith("Make the run fit in memory.")


def test_a_run_that_exits_after_out_of_memory_is_told_to_fit(browser, page):
    run(page, "exits", 1, TWINMEM_DEVICE_BUDGET="64M")
    browser.open(page)
    assert browser.text("#changes .answer").startswith("Make the run fit in memory.")


def test_a_rank_that_survives_its_failures_replaces_its_record(browser, page):
    run(page, "hostile", **under_srun(0, 2))
    run(page, "survives", TWINMEM_DEVICE_BUDGET="64M", **under_srun(1, 2))
    assert page.read_text().count('data-rank="1"') < 20
    browser.open(page)
    assert "the last of 1,000 failures" in browser.text("#memory .alarm")
    assert "after finalize" in browser.text("#memory")
    assert "missing from" not in browser.text(".alarm")


def test_sigterm_leaves_the_page_and_still_ends_the_process(browser, page):
    run(page, "terminated", -signal.SIGTERM)
    browser.open(page)
    assert "SIGTERM" in browser.text(".alarm")
    assert "held held the most" in browser.text("#memory .answer")


@pytest.mark.parametrize("path", ["missing/run.html", ".", "/dev/null"])
def test_a_path_that_cannot_be_written_fails_at_the_start(page, path):
    assert "TWINMEM_PROFILE: cannot write" in run(page, "nothing", -signal.SIGABRT, TWINMEM_PROFILE=path)


@pytest.mark.parametrize("transport", ["ipc", "staged"])
def test_the_rank_that_sleeps_is_named(browser, page, transport):
    mpirun(page, 4, SCENARIOS, "late", TWINMEM_TRANSPORT={"ipc": "auto"}.get(transport, transport))
    browser.open(page)
    assert browser.text("#messages .answer").startswith("Rank 0 was late.")
    assert browser.text("#changes .answer").startswith("Rank 0 was late.")
    plan = f"HaloPlan::bind from {line_with('the plan')}"
    assert f"{plan}\t10\t7.81 KiB\t" in browser.text("#messages table")
    assert browser.texts(".alarm") == []
    browser.evaluate("""new Promise((resolve) => {
        addEventListener("hashchange", resolve);
        const select = document.querySelector("select");
        select.value = "rank=3";
        select.dispatchEvent(new Event("change"));
    })""")
    peers = [row.split("\t")[:5] for row in browser.texts("#messages h3 + .table tbody tr")]
    assert sorted(peers) == [[plan, "3", peer, transport, "1000 B"] for peer in "02"]


@pytest.mark.parametrize("arguments, call", [([], "MPI_Isend"), (["sum"], "MPI_Allreduce")])
def test_the_late_rank_of_an_unmodified_program_is_named(browser, page, arguments, call):
    mpirun(page, 3, *PLAIN_MPI, *arguments)
    browser.open(page)
    assert browser.text("#messages .answer").startswith("Rank 2 was late.")
    assert f"{call}\t10\t30 KiB\t" in browser.text("#messages table")


def test_the_wait_for_a_rank_that_has_died_is_no_saving(browser, page):
    mpirun(page, 3, *PLAIN_MPI)
    page.write_text(page.read_text().replace(records(page)[2], ""))  # A rank that is killed leaves no record.
    browser.open(page)
    assert browser.text("#messages .answer").startswith("Rank 2 may have died while others waited.")
    assert "Move work" not in browser.text("#changes")


def test_a_receive_from_any_source_waits_for_the_rank_that_sent(page):
    mpirun(page, 3, *PLAIN_MPI, "any")
    (row,) = json.loads(records(page)[0])["report"]["messages"]
    assert [peer["rank"] for peer in row["peers"] if peer["wait_seconds"] > 0] == [2]
    assert row["collective_wait_seconds"] == 0


def test_a_gather_does_not_show_which_rank_was_late(browser, page):
    mpirun(page, 3, *PLAIN_MPI, "gather")
    browser.open(page)
    assert browser.text("#messages .answer").startswith("At least one of ranks 1–2 was late. Rank 0 waited")
    assert "for rank 1" not in browser.text("main")


def test_a_rank_that_aborts_is_on_the_page(browser, page):
    mpirun(page, 2, SCENARIOS, "abort", status=3)
    browser.open(page)
    assert "Rank 1: the program called MPI_Abort" in browser.text(".alarm")
    assert "of the rank that aborts" in records(page)[1]
    mpirun(page, 2, *PLAIN_MPI, "abort", status=3)
    assert json.loads(records(page)[1])["ending"] == "aborted"
    assert "of the rank that aborts" not in page.read_text()


def test_a_rank_that_runs_out_of_memory_ends_the_job_and_is_on_the_page(browser, page):
    mpirun(page, 2, SCENARIOS, "rank_runs_out", status=128 + signal.SIGABRT, TWINMEM_DEVICE_BUDGET="64M")
    browser.open(page)
    assert "Rank 1: an allocation failed" in browser.text(".alarm")
    assert "hoard held the most" in browser.text("#memory .alarm")


def test_ranks_that_make_no_mpi_call_share_the_page_and_the_missing_are_named(browser, page):
    run(page, "hostile", **under_srun(5, 16, step=0))
    ranks = [rank for rank in range(16) if rank not in (5, 6, 7, 12)]
    for process in [start(page, SCENARIOS, "nothing", **under_srun(rank, 16, step=1)) for rank in ranks]:
        finish(process)
    assert sorted(records(page)) == ranks
    browser.open(page)
    assert "Ranks 5–7, 12: missing" in browser.text(".alarm")


def test_a_job_with_no_name_replaces_the_page_of_an_earlier_one(page):
    run(page, "waste", PMI_RANK="1", PMI_SIZE="2")
    time.sleep(0.02)  # Linux gives a process's start only to 10 ms.
    # Both ranks have started before either has used twinmem, as after MPI_Init.
    after_a_line = ["sh", "-c", 'read -r line < "$0"; exec "$@"']
    ranks = {}
    for rank in "02":
        os.mkfifo(page.parent / rank)
        ranks[rank] = start(page, *after_a_line, rank, SCENARIOS, "nothing", PMI_RANK=rank, PMI_SIZE="3")
    for rank, process in ranks.items():
        (page.parent / rank).write_text("\n")
        finish(process)
    assert sorted(records(page)) == [0, 2]


def test_each_rank_keeps_to_its_share_and_a_full_page_still_takes_a_failure(browser, page):
    for rank, ranks in ((1, 100), (2, 2000), (3, 20000)):
        run(page, "many_labels", **under_srun(rank, ranks))
        assert len(records(page)[rank]) < 8 * MIB / ranks
    with page.open("a") as file:
        file.write(" " * (9 * MIB - page.stat().st_size - 100) + "\n")
    run(page, "many_labels", **under_srun(4, 20000))
    run(page, "out_of_memory", -signal.SIGABRT, TWINMEM_DEVICE_BUDGET="64M", **under_srun(5, 20000))
    assert page.stat().st_size < 10 * MIB
    browser.open(page)
    assert "Ranks 0, 4, 6–19999: missing" in browser.text(".alarm")
    assert "only the largest rows" in browser.text(".note")
    assert "last straw" in browser.text("#memory .alarm")


def test_only_the_first_ranks_that_fail_get_more_than_their_share(page):
    for rank in range(1, 7):
        run(page, "grows", TWINMEM_DEVICE_BUDGET="64M", **under_srun(rank, 512))
    assert [json.loads(record)["ending"] for record in records(page).values()] == 6 * ["finished"]
    lines = page.read_bytes().splitlines()
    sizes = [sum(len(line) for line in lines if b'data-rank="%d">' % rank in line) for rank in range(1, 7)]
    assert all(8 * MIB / 512 < size <= MIB / 4 for size in sizes[:4])
    assert all(size <= 8 * MIB / 512 for size in sizes[4:])

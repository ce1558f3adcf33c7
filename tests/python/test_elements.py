"""An array is exchanged rightly, or refused by name on every rank. Run these under mpirun, on any number of ranks."""

import numpy as np
import pytest
from mpi4py import MPI

import twinmem
from twinmem import mpi

WORLD = MPI.COMM_WORLD
RANK, RANKS = WORLD.rank, WORLD.size
LAST = RANK == RANKS - 1
LOWER = (RANK - 1) % RANKS
RECORD = np.dtype([("x", "f8"), ("rho", "f8"), ("energy", "f8")])
PADDED = np.dtype([("flag", "i1"), ("spare", "i1"), ("rho", "f8")], align=True)

needs_a_peer = pytest.mark.skipif(RANKS == 1, reason="needs a peer")


@pytest.fixture(scope="module")
def ring():
    mpi.select_device(WORLD)
    return WORLD.Create_cart([RANKS], [True])


@pytest.fixture
def plan(ring):
    return mpi.HaloPlan(ring, [4])


class ConjugateView:
    """Stands for a tensor of PyTorch's, which exports its memory whatever this flag says."""

    def is_conj(self):
        return True

    def __dlpack__(self, **options):
        return np.zeros(6).__dlpack__(**options)


@pytest.mark.parametrize("dtype", [">f8", ">i2", "f2", "?", "M8[s]", "U3", np.longdouble, RECORD, PADDED])
def test_any_plain_dtype_is_copied_but_not_added(plan, dtype):
    u = np.full(6, RANK).astype(dtype)
    plan.exchange(u)
    assert u[0] == np.array(LOWER).astype(dtype)
    with pytest.raises(twinmem.Error, match="the dtype"):
        plan.exchange(u, operation="reverse_sum")
    with pytest.raises(twinmem.Error, match="the dtype"):
        mpi.bind_allreduce(WORLD, u)


@needs_a_peer
@pytest.mark.parametrize(
    ("own", "others", "words"),
    [
        (">i2", "i2", "byte order"),
        (">f8", "f8", "byte order"),
        ("f2", "i2", "float16"),
        ("M8[s]", "M8[ms]", "datetime64"),
        ([("a", "f4"), ("b", "i4")], [("b", "i4"), ("a", "f4")], "float32"),
    ],
)
def test_ranks_must_have_one_dtype(plan, own, others, words):
    with pytest.raises(twinmem.Error, match=words):
        plan.bind(np.zeros(6, own if LAST else others))


@pytest.mark.parametrize(
    ("make", "words"),
    [
        (lambda: np.ma.masked_equal(np.arange(6.0), 2), "masked"),
        (lambda: np.zeros(6, RECORD)[["rho", "energy"]], "only the members"),
        (lambda: np.zeros(6, PADDED)[["flag", "rho"]], "only the members"),
        (lambda: np.zeros(144, "u1").view(RECORD)[["x", "energy"]], "only the members"),
        (lambda: twinmem.Array(6, RECORD).host[["x"]], "only the members"),
        (ConjugateView, "conjugate view"),
    ],
)
def test_an_array_that_is_not_its_bytes_is_refused(plan, make, words):
    with pytest.raises(twinmem.Error, match=words):
        plan.bind(make() if LAST else np.zeros(6))
    with pytest.raises(twinmem.Error, match=words):
        mpi.bind_allreduce(WORLD, make() if LAST else np.zeros(6))


@pytest.mark.filterwarnings("ignore")
def test_a_tensor_that_is_not_its_bytes_is_refused(plan):
    torch = pytest.importorskip("torch")
    waves = torch.ones(6, dtype=torch.complex64, device="cuda" if twinmem.backend() == "cuda" else "cpu")
    for tensor, words in [
        (waves.conj(), "conjugate view"),
        (waves.conj().imag, "negative view"),
        (waves.to_sparse(), "sparse"),
        (waves.clone().requires_grad_(), "gradient"),
        (waves.to("meta"), "meta"),
        (waves[:1].expand(6), "overlaps itself"),
        (torch.quantize_per_tensor(torch.ones(6), 0.1, 0, torch.qint8), "quantised"),
    ]:
        with pytest.raises(twinmem.Error, match=words):
            plan.exchange(tensor)


def test_members_and_padded_records_are_fields(plan):
    cells, padded = np.zeros(6, RECORD), twinmem.Array(6, PADDED).host
    cells["x"] = cells["rho"] = padded["rho"] = RANK
    plan.exchange([cells["rho"], padded.view(np.recarray) if LAST else padded])
    assert (cells["x"][0], cells["rho"][0], padded["rho"][0]) == (RANK, LOWER, LOWER)


def test_some_members_of_a_nested_record_are_refused(plan):
    triple = np.dtype([("rho", "f8"), ("mom", "f8"), ("energy", "f8")])
    nested, subarray = np.zeros(6, [("old", triple), ("new", triple)]), np.zeros(1, [("n", "i8"), ("all", triple, 6)])
    for records in (nested["new"], subarray["all"][0]):
        with pytest.raises(twinmem.Error, match="only the members"):
            plan.exchange(records[["rho", "energy"]])


def test_masked_ids_are_refused():
    with pytest.raises(twinmem.Error, match="masked"):
        mpi.IndexPlan(WORLD, np.ma.masked_equal([0, 1], 1) if LAST else [0, 1])


@pytest.mark.parametrize("dtype", ["c8", "c16"])
def test_complex_numbers_have_only_a_sum(plan, xp, dtype):
    values = xp.array([1 - 2j, 3j], dtype)
    with mpi.bind_allreduce(WORLD, values) as total:
        total.enqueue()
    assert values.tolist() == [RANKS * (1 - 2j), RANKS * 3j]
    with pytest.raises(twinmem.Error, match="complex"):
        mpi.bind_allreduce(WORLD, values, "max")
    with pytest.raises(twinmem.Error, match="complex"):
        plan.bind(np.zeros(6, dtype), operation="reverse_min")

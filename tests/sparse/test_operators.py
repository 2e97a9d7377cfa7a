"""One contract for every operator: its results and gradients are those of a dense NumPy matrix."""

import functools
import os
import re

import jax
import jax.numpy as jnp
import numpy as np
import pytest
import scipy.sparse as sp
from jax.interpreters import mlir

from jgraphatk import sparse
from jgraphatk.errors import InputError
from jgraphatk.sparse import BlockMatrix, DenseMatrix, EdgeList, SparseMatrix, bilinear, kernels

ROWS, COLUMNS, WIDTH = 13, 9, 5  # No number of devices divides the rows.


def normal(seed, *shape):
    return np.random.default_rng(seed).normal(size=shape).astype(np.float32)


MATRIX = normal(0, ROWS, COLUMNS) * (normal(1, ROWS, COLUMNS) > 0.3)
MATRIX[[4, -1]] = MATRIX[:, -1] = 0
LEFT, RIGHT = normal(2, ROWS, WIDTH), normal(3, COLUMNS, WIDTH)
ROW_SCALE, COLUMN_SCALE = normal(4, ROWS), normal(5, COLUMNS)
PICKED = np.array([7, 0, 7, 4])
NATIVE = "cpu_csr_sparse_dense_ffi"
NATIVE_ALLOWED = jax.export.DisabledSafetyCheck.custom_call(NATIVE)


def csr(matrix=MATRIX, devices=1):
    return SparseMatrix.from_scipy(sp.csr_array(matrix), devices)


def edge_list(matrix=MATRIX):
    """Every entry twice, at half its value, in random order."""
    listed = np.random.default_rng(0).permutation(np.tile(np.argwhere(matrix), (2, 1))).T
    return EdgeList(*jnp.asarray(listed), jnp.asarray(matrix[*listed] / 2), matrix.shape)


def blocks():
    corner = np.triu(MATRIX[:8, :6])
    parts = (
        csr(MATRIX[:8, :6] - corner),
        edge_list(corner),
        DenseMatrix(jnp.asarray(MATRIX[8:])),
        DenseMatrix(jnp.asarray(MATRIX[:8, 6:])),
    )
    return BlockMatrix(parts, ((0, 0), (0, 0), (8, 0), (0, 6)))


def nested_blocks():
    """A corner that is smaller than the whole, edge lists off the corner, and CSR rows below."""
    top = BlockMatrix(
        (csr(MATRIX[:5, :6]), edge_list(MATRIX[:5, 6:]), edge_list(MATRIX[5:8])), ((0, 0), (0, 6), (5, 0))
    )
    return BlockMatrix((top, csr(MATRIX[8:])), ((0, 0), (8, 0)))


def scaled(build):
    unscaled = MATRIX / ROW_SCALE[:, None] / COLUMN_SCALE
    return build(unscaled).scaled(jnp.asarray(ROW_SCALE), jnp.asarray(COLUMN_SCALE))


OPERATORS = {
    "csr": csr,
    "csr without a transpose": lambda: SparseMatrix.from_scipy(sp.csr_array(MATRIX), transpose=False),
    "csr on 2 devices": lambda: csr(devices=2),
    "csr on 4 devices": lambda: csr(devices=4),
    "dense": lambda: DenseMatrix(jnp.asarray(MATRIX)),
    "edge list": edge_list,
    "blocks": blocks,
    "nested blocks": nested_blocks,
    "blocks on 2 devices": lambda: BlockMatrix((csr(MATRIX[:7], 2), edge_list(MATRIX[7:])), ((0, 0), (7, 0))),
    "blocks around a scaled dense one": lambda: BlockMatrix(
        (DenseMatrix(MATRIX[:7, :8] / 2).scaled(jnp.full(7, 2.0), jnp.ones(8)), csr(MATRIX[7:])),
        ((0, 0), (7, 0)),
    ),
    "scaled edge list": lambda: scaled(edge_list),
}


@jax.jit
def exercise(operator):
    """Everything that the tests compare, in one compilation per operator."""
    rows, columns, values = operator.entries()
    left, right = jnp.asarray(LEFT), jnp.asarray(RIGHT)
    used = operator.with_values(jnp.ones_like(values)).entries().values
    weights = used * jnp.cos(jnp.arange(len(values)))

    def through_product(values, right):
        return (left * (operator.with_values(values) @ right)).sum()

    def through_transpose(values, left):
        return (right * (operator.with_values(values).T @ left)).sum()

    def through_scales(row_scale, column_scale):
        return (left * (operator.scaled(row_scale, column_scale) @ right)).sum()

    return {
        "entries": (rows, columns, values, used > 0, weights),
        "transposed entries": operator.T.entries(),
        "product": operator @ right,
        "transposed product": operator.T @ left,
        "row sums": operator.row_sums(),
        "rows": operator.take_rows(jnp.asarray(PICKED)),
        "scaled": operator.scaled(jnp.asarray(ROW_SCALE), jnp.asarray(COLUMN_SCALE)) @ right,
        "scores": operator.pair_scores(left, right),
        "product gradients": jax.grad(through_product, (0, 1))(values, right),
        "transpose gradients": jax.grad(through_transpose, (0, 1))(values, left),
        "scale gradients": jax.grad(through_scales, (0, 1))(ROW_SCALE, COLUMN_SCALE),
        "score gradients": jax.grad(lambda *z: weights @ operator.pair_scores(*z), (0, 1))(left, right),
    }


@pytest.fixture(scope="module", params=OPERATORS)
def results(request):
    operator = OPERATORS[request.param]()
    assert (operator.shape, operator.T.shape) == ((ROWS, COLUMNS), (COLUMNS, ROWS))
    return jax.tree.map(np.asarray, exercise(operator))


def assert_close(actual, expected):
    np.testing.assert_allclose(actual, expected, rtol=1e-4, atol=1e-4)


def densify(rows, columns, values, shape=(ROWS, COLUMNS)):
    return sp.coo_array((values, (rows, columns)), shape).toarray()


def test_entries_add_up_to_the_matrix(results):
    assert_close(densify(*results["entries"][:3]), MATRIX)
    assert_close(densify(*results["transposed entries"], (COLUMNS, ROWS)), MATRIX.T)


def test_products(results):
    assert_close(results["product"], MATRIX @ RIGHT)
    assert_close(results["transposed product"], MATRIX.T @ LEFT)
    assert_close(results["scaled"], ROW_SCALE[:, None] * MATRIX * COLUMN_SCALE @ RIGHT)


def test_row_sums_and_rows(results):
    assert_close(results["row sums"], MATRIX.sum(1))
    assert_close(results["rows"], MATRIX[PICKED])


def test_pair_scores_and_their_gradients(results):
    rows, columns, _, used, weights = results["entries"]
    assert_close(results["scores"], used * (LEFT @ RIGHT.T)[rows, columns])
    weighted = densify(rows, columns, weights)
    to_left, to_right = results["score gradients"]
    assert_close(to_left, weighted @ RIGHT)
    assert_close(to_right, weighted.T @ LEFT)


@pytest.mark.parametrize(
    ("name", "to_operand"), [("product gradients", MATRIX.T @ LEFT), ("transpose gradients", MATRIX @ RIGHT)]
)
def test_gradients_reach_edge_weights_and_operands(results, name, to_operand):
    rows, columns, _, used, _ = results["entries"]
    assert_close(results[name][0], used * (LEFT @ RIGHT.T)[rows, columns])
    assert_close(results[name][1], to_operand)


def test_gradients_reach_the_scales(results):
    terms = MATRIX * (LEFT @ RIGHT.T)
    assert_close(results["scale gradients"][0], terms @ COLUMN_SCALE)
    assert_close(results["scale gradients"][1], ROW_SCALE @ terms)


def energy(multiply, score, values, right):
    """A function that is not linear in either argument, and passes through every kernel."""
    product = multiply(values, right)
    return (jnp.sin(product) ** 2).sum() + (values * jnp.sin(score(product, right))).sum()


@pytest.mark.parametrize(
    "name", ["csr", "csr without a transpose", "csr on 4 devices", "edge list", "blocks"]
)
def test_forward_and_second_derivatives_are_those_of_dense_algebra(name):
    operator = OPERATORS[name]()
    rows, columns, values = operator.entries()
    used = operator.with_values(jnp.ones_like(values)).entries().values
    ours = functools.partial(energy, lambda v, r: operator.with_values(v) @ r, operator.pair_scores)
    dense = functools.partial(
        energy,
        lambda v, r: jnp.zeros(MATRIX.shape).at[rows, columns].add(used * v) @ r,
        lambda left, right: used * (left @ right.T)[rows, columns],
    )
    point, direction = (values / 2, RIGHT / 2), (normal(6, len(values)), normal(7, COLUMNS, WIDTH))

    def derivatives(function):
        def slope(*point):
            return jax.jvp(function, point, direction)[1]

        forward_over_reverse = jax.jvp(jax.grad(function, (0, 1)), point, direction)[1]
        return slope(*point), forward_over_reverse, jax.grad(slope, (0, 1))(*point)

    actual, expected = (jax.jit(derivatives, static_argnums=0)(each) for each in (ours, dense))
    jax.tree.map(functools.partial(np.testing.assert_allclose, rtol=1e-3, atol=1e-3), actual, expected)


def check_batches(build):
    """Maps over operands, values and patterns, alone and nested, and differentiates the result."""
    matrices = np.stack([MATRIX, MATRIX[::-1], MATRIX[:, ::-1]])
    stacked = jax.tree.map(lambda *leaves: jnp.stack(leaves), *map(build, matrices))
    operands, one = normal(6, COLUMNS, WIDTH, 2), build(MATRIX)

    def over_operands(operator, operands):
        return jax.vmap(operator.__matmul__, 2)(operands)

    def over_both(operands):
        return jax.vmap(over_operands, (0, None))(stacked, operands)

    def scores(operator):
        return operator.with_values(operator.entries().values * operator.pair_scores(LEFT, RIGHT)) @ RIGHT

    @jax.jit
    def run():
        return (
            over_both(operands),
            jax.vmap(lambda right: jax.vmap(lambda operator: operator @ right)(stacked), 2, 1)(operands),
            jax.grad(lambda operands: (over_both(operands) ** 2).sum() / 2)(operands),
            jax.vmap(lambda factor: one.with_values(factor * one.entries().values) @ RIGHT)(jnp.arange(2.0)),
            jax.vmap(scores)(stacked),
        )

    nested, swapped, gradient, by_values, scored = run()
    assert_close(nested, np.einsum("mrc,cwb->mbrw", matrices, operands))
    assert_close(swapped, np.einsum("mrc,cwb->mbrw", matrices, operands))
    assert_close(gradient, np.einsum("mrc,mrd,dwb->cwb", matrices, matrices, operands))
    assert_close(by_values, [0 * MATRIX @ RIGHT, MATRIX @ RIGHT])
    assert_close(scored, matrices * (LEFT @ RIGHT.T) @ RIGHT)


@pytest.mark.parametrize("build", [csr, functools.partial(csr, devices=2), edge_list])
def test_batches_of_operands_values_and_patterns(build):
    check_batches(build)


def lowered(platform, function, *arguments):
    return jax.export.export(jax.jit(function), platforms=[platform], disabled_checks=[NATIVE_ALLOWED])(
        *arguments
    ).mlir_module()


def batched_gradients(matrix):
    def loss(left, right):
        return (left * (matrix @ right)).sum() + (matrix.pair_scores(left, right) ** 2).sum()

    return jax.vmap(jax.grad(loss, (0, 1)))(jnp.stack([LEFT, -LEFT]), jnp.stack([RIGHT, -RIGHT]))


def test_on_a_cpu_batched_gradients_use_the_native_kernel_and_no_scatter():
    matrix = csr()
    text = lowered("cpu", lambda: batched_gradients(matrix))
    assert NATIVE in text
    assert "stablehlo.scatter" not in text


def test_a_batch_of_operands_is_one_product_of_their_joint_width():
    text = lowered("cpu", jax.vmap(csr().__matmul__), normal(6, 8, COLUMNS, WIDTH))
    assert re.findall(rf"{NATIVE}.*-> tensor<(\w+)>", text) == [f"{ROWS}x{8 * WIDTH}xf32"]


@pytest.mark.parametrize("platform", ["cuda", "tpu"])
def test_on_an_accelerator_every_scatter_is_sorted_and_nothing_loops(platform):
    matrix = csr()
    text = lowered(platform, lambda: batched_gradients(matrix))
    assert set(re.findall(r'"stablehlo.scatter".*indices_are_sorted = (\w+)', text)) == {"true"}
    assert "stablehlo.while" not in text


def test_a_gpu_sums_a_few_long_rows_into_many():
    text = lowered("cuda", csr(np.ones((2, 4096))).__matmul__, jnp.ones((4096, 3)))
    assert re.search(r"optimization_barrier .* : tensor<512x3xf32>", text)


def test_products_run_with_jit_disabled():
    with jax.disable_jit():
        assert_close(csr() @ RIGHT, MATRIX @ RIGHT)


def test_an_operand_of_the_wrong_height_is_refused():
    with pytest.raises(ValueError, match=r"\(13, 9\) matrix by a \(13, 5\)"):
        csr() @ LEFT
    with pytest.raises(ValueError, match=r"\(13, 9\) matrix's pairs from \(9, 5\)"):
        csr().pair_scores(RIGHT, RIGHT)


def test_a_vector_gives_a_vector():
    assert_close(csr() @ COLUMN_SCALE, MATRIX @ COLUMN_SCALE)


def test_repeats_add_up_and_stored_zeros_keep_their_slots():
    untidy = sp.csr_array(([1.0, 0.0, 2.0, 0.0], [1, 0, 1, 1], [0, 3, 4]), (2, 2))
    matrix = SparseMatrix.from_scipy(untidy)
    assert_close(densify(*matrix.entries(), (2, 2)), [[0, 3], [0, 0]])
    assert_close(densify(*matrix.with_diagonal(5.0).entries(), (2, 2)), [[5, 3], [0, 5]])
    assert untidy.indices.tolist() == [1, 0, 1, 1]


def test_a_matrix_without_entries_gives_zeros():
    assert not (csr(0 * MATRIX) @ RIGHT).any()


def test_only_a_well_filled_matrix_becomes_dense():
    assert isinstance(sparse.from_scipy(sp.eye_array(20, format="csr")), SparseMatrix)
    filled = sparse.from_scipy(sp.csr_array(LEFT))
    np.testing.assert_array_equal(filled.array, LEFT)


def test_pair_dots_over_several_tiles_and_a_partial_one():
    left, right = normal(7, 40, 512), normal(8, 30, 512)
    rows, columns = np.random.default_rng(0).integers((40, 30), size=(1001, 2)).T
    pairs = EdgeList(rows, columns, np.ones(len(rows)), (40, 30))
    assert_close(pairs.pair_scores(left, right), (left @ right.T)[rows, columns])


@pytest.mark.parametrize(("devices", "form"), [(1, "cpu"), (4, "cpu"), (1, "default")])
def test_membership_search_finds_exactly_the_stored_entries(devices, form, monkeypatch):
    monkeypatch.setattr(jax.lax, "platform_dependent", lambda **forms: forms[form]())
    stored = normal(9, 21, 70) > np.linspace(-4, 4, 21)[:, None]  # From a full row down to empty ones.
    rows, columns = np.indices(stored.shape).reshape(2, -1)
    _, found = jax.jit(csr(stored, devices).pattern.find)(rows, columns)
    np.testing.assert_array_equal(found, stored.ravel())


@pytest.mark.parametrize("devices", [2, 4])
def test_each_device_holds_only_its_share_of_the_entries(devices):
    matrix = csr(np.tile(MATRIX, (40, 1)), devices)
    shards = [np.asarray(shard.data) for shard in matrix.values.addressable_shards]
    assert [np.count_nonzero(shard) for shard in shards] == [
        40 // devices * np.count_nonzero(MATRIX)
    ] * devices


def test_more_devices_than_exist_are_refused():
    with pytest.raises(InputError, match="999 devices"):
        csr(devices=999)


def test_capacities_are_few_and_waste_little():
    counts = np.arange(1024, 8193)
    capacities = np.array([sparse.capacity(int(count)) for count in counts])
    assert (counts <= capacities).all()
    assert (counts >= 0.8 * capacities).all()
    assert len(set(capacities)) == 3 * 4 + 1


@pytest.fixture
def accelerator_kernels():
    """Makes the CPU compile the kernels that are written for accelerators."""

    def register(on_cpu):
        rule = mlir.lower_fun(functools.partial(bilinear._evaluate, on_cpu=on_cpu), multiple_results=False)
        mlir.register_lowering(bilinear._contract_p, rule, "cpu")

    register(on_cpu=False)
    yield
    register(on_cpu=True)


@pytest.mark.parametrize("devices", [1, 4])
def test_the_accelerators_kernels_match_numpy_too(devices, accelerator_kernels):
    dense = normal(10, 23, 267) * (normal(11, 23, 267) > np.linspace(-4, 4, 23)[:, None])
    matrix, left, right = csr(dense, devices), normal(12, 23, 3), normal(13, 267, 3)

    def run(matrix):
        product, pull_back = jax.vjp(matrix.__matmul__, right)
        return product, *pull_back(left), matrix.with_values(matrix.pair_scores(left, right)).entries()

    program = jax.jit(run).lower(matrix)
    assert "stablehlo.scatter" in program.as_text()
    product, transposed, scores = program.compile()(matrix)
    assert_close(product, dense @ right)
    assert_close(transposed, dense.T @ left)
    assert_close(densify(*scores, dense.shape), left @ right.T * (dense != 0))


@pytest.mark.parametrize("build", [csr, edge_list])
def test_the_accelerators_kernels_take_batches_too(build, accelerator_kernels):
    check_batches(build)


def test_unused_slots_do_not_crowd_on_one_row_or_column():
    pattern = csr(np.eye(1025)).pattern
    assert not pattern.used.all()
    assert np.bincount(pattern.rows).max() == np.bincount(pattern.columns).max() == 2


def test_a_long_edge_list_is_right_and_holds_no_array_of_slots_by_width(monkeypatch):
    monkeypatch.setattr(kernels, "_TILE_ENTRIES", 1000)
    rows, columns = np.random.default_rng(0).integers((ROWS, COLUMNS), size=(50_001, 2)).T
    values, left, right = normal(14, len(rows)) / 100, normal(15, ROWS, 64), normal(16, COLUMNS, 64)
    values = np.where((np.arange(len(rows)) // 2500) % 3, values, 0)  # Whole tiles of zeros are passed over.

    def run(values, right):
        product, pull_back = jax.vjp(lambda v, r: EdgeList(rows, columns, v, MATRIX.shape) @ r, values, right)
        return product, *pull_back(left)

    compiled = jax.jit(run).lower(values, right).compile()
    dense = densify(rows, columns, values, MATRIX.shape)
    expected = dense @ right, (left @ right.T)[rows, columns], dense.T @ left
    for actual, wanted in zip(compiled(values, right), expected, strict=True):
        np.testing.assert_allclose(actual, wanted, atol=1e-3)
    assert compiled.memory_analysis().temp_size_in_bytes < len(rows) * 64  # A quarter of that array.


def attached(n=50, m=3):
    """An adjacency with new nodes, as blocks and as a dense array."""
    dense = np.triu(normal(17, n + m, n + m) > 1, 1).astype(np.float32)
    clean = sp.csr_array(dense[:n, :n] + dense[:n, :n].T + np.eye(n))
    clean.setdiag(0)
    new = edge_list(dense * (np.arange(n + m) >= n))
    diagonal = EdgeList(jnp.arange(m), jnp.arange(m), jnp.zeros(m), (m, m))
    parts = SparseMatrix.from_scipy(clean), diagonal, new, new.T
    return BlockMatrix(parts, ((0, 0), (n, n), (0, 0), (0, 0))), dense + dense.T


def test_fixed_blocks_keep_their_entries_and_normalise_as_a_gcn_does():
    matrix, dense = attached()
    looped = dense + np.eye(len(dense))
    fixed = jax.jit(BlockMatrix.fixed)(matrix)
    jax.tree.map(np.testing.assert_array_equal, fixed.entries(), matrix.entries())
    assert_close(
        densify(*fixed.normalized().entries(), dense.shape), looped / np.sqrt(np.outer(*[looped.sum(1)] * 2))
    )
    emptied = fixed.with_values(0 * fixed.entries().values)
    assert_close(densify(*emptied.normalized().entries(), dense.shape), np.eye(len(dense)))


@pytest.mark.skipif(jax.default_backend() != "cpu", reason="reads a program for the CPU")
def test_two_passes_of_a_loop_share_their_product_and_the_blocks_are_added_in_place():
    def loop(matrix, start):
        matrix = matrix.fixed()

        def step(_, state):
            return jnp.sin(matrix.normalized() @ state) + jnp.cos(matrix.normalized() @ state)

        return jax.lax.fori_loop(0, 5, step, start)

    program = jax.jit(loop).trace(attached()[0], jnp.ones((53, 16))).lower()
    # With the code generator that users get, and not the suite's quicker one.
    generator = "xla_cpu_use_fusion_emitters"
    text = program.compile({generator: True} if generator in os.environ["XLA_FLAGS"] else {}).as_text()
    assert re.findall(rf"= (f32\S*?\])\S* custom-call.*{NATIVE}", text) == ["f32[53,16]"]
    assert len(re.findall(r"f32\[53,16\]\S* scatter\(", text)) == 1
    assert not re.search(r"f32\[53,16\]\S* broadcast\(%constant", text)


@pytest.mark.parametrize(("devices", "as_accelerator"), [(1, False), (4, False), (1, True)])
def test_long_rows_of_a_transpose_are_multiplied_in_panels(devices, as_accelerator, request):
    if as_accelerator:
        request.getfixturevalue("accelerator_kernels")
    features = sp.random_array((9001, 7), density=0.1, format="csr", dtype=np.float32, rng=0)
    matrix, left = SparseMatrix.from_scipy(features, devices), normal(18, 9004, 16)
    assert matrix.transposed.panels.shape == (4 * 7, 9001)

    @jax.jit
    def run(matrix):
        taller = BlockMatrix((matrix, DenseMatrix(jnp.zeros((3, 7)))), ((0, 0), (9001, 0)))
        return matrix.T @ left[:9001], jax.grad(lambda right: (left * (taller @ right)).sum())(
            jnp.ones((7, 16))
        )

    for product in run(matrix):
        assert_close(product, features.T @ left[:9001])

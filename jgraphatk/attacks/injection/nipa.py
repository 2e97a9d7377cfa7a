"""NIPA, node injection poisoning by hierarchical Q-learning (Sun et al., WWW 2020)."""

from __future__ import annotations

import functools
from typing import NamedTuple

import flax.linen as nn
import jax
import jax.numpy as jnp
import optax
from jaxtyping import Array, Bool, Float, Int, PRNGKeyArray, PyTree

from jgraphatk.attacks.injection.interface import Problem
from jgraphatk.attacks.injection.nipa_game import CANDIDATES, Board, Game
from jgraphatk.graph import Injection
from jgraphatk.keys import bulk_key
from jgraphatk.settings.inject import INJECTION_ATTACKS
from jgraphatk.training.trainer import descend

_WIDTH = 32
_DISCOUNT = 0.9
_BATCH = 10
_ROLLOUTS = 4
_TARGET_RATE = 0.05  # The share of the way by which the target network follows after each move.
_EXPLORATION_FALL, _LEAST_EXPLORATION = 1.5, 0.05  # ε reaches its floor two thirds of the way through.
_OPTIMIZER = optax.flatten(optax.adam(0.002))  # As one vector, the weights need few kernels to update.


class Agent(nn.Module):
    """Three Q-networks, for the fake node, its neighbour and its label. Each sees the actions before it."""

    classes: int

    def setup(self) -> None:
        self.trait_map, self.message_map = nn.Dense(_WIDTH), nn.Dense(_WIDTH)
        self.label_map = nn.Sequential([nn.Dense(_WIDTH), nn.relu, nn.Dense(_WIDTH), nn.relu])
        last = functools.partial(nn.Dense, kernel_init=nn.initializers.zeros)
        self.heads = [nn.Sequential([nn.Dense(_WIDTH), nn.relu, last(size)]) for size in (1, 1, self.classes)]

    @nn.compact
    def embed(self, game: Game) -> tuple[Float[Array, "n+m width"], Float[Array, "n+m width"]]:
        """U + Â·M on the clean graph, and the messages M = Linear(ReLU(U)), where U is linear in X."""
        graph, m = game.problem.graph, len(game.features)
        kernel = self.param("kernel", nn.initializers.normal(1e-3), (game.features.shape[1], _WIDTH))
        own = jnp.vstack([graph.features @ kernel + self.trait_map(game.traits), game.features @ kernel])
        messages = self.message_map(nn.relu(own))
        return own + jnp.vstack([graph.adjacency.normalized() @ messages[:-m], messages[-m:]]), messages

    def decide(
        self, game: Game, embedding: PyTree, board: Board, candidates: Array, forced: Int[Array, "3"]
    ) -> tuple[Int[Array, "3"], Float[Array, "3"], Float[Array, "3"]]:
        """A move, the Q-values of its three actions, and the highest Q-values on offer at each.

        Each action is the `forced` one if that is allowed and not −1, and otherwise the best.
        """
        (base, messages), n, degrees = embedding, game.problem.num_nodes, board.degrees()
        weights = board.is_made * game.traits[board.reals, 2] * jax.lax.rsqrt(degrees + 1.0)[board.fakes]
        shares = weights[:, None]
        fakes = nn.relu(base[n:].at[board.fakes].add(shares * messages[board.reals]))
        is_end = candidates[:, None] == board.reals[None]
        reals = nn.relu(base[candidates] + is_end @ (shares * messages[n + board.fakes]))
        labels = self.label_map(jax.nn.one_hot(board.labels, self.classes).ravel())

        def act(level: int, known: list[Array], options: Array, allowed: Array) -> tuple[Array, Array, Array]:
            inputs = jnp.hstack(
                [jnp.tile(jnp.hstack([fakes.mean(0), labels, *known]), (len(options), 1)), options]
            )
            values = self.heads[level](inputs).ravel()
            best = jnp.where(allowed, values, -jnp.inf).argmax()
            action = jnp.where((forced[level] >= 0) & allowed[forced[level]], forced[level], best)
            return action, values[action], values[best]

        first = act(0, [], fakes, degrees < game.problem.budget.max_degree)
        fake = first[0]
        second = act(1, [fakes[fake]], reals, ~board.is_linked(fake, candidates))
        third = act(2, [fakes[fake]], reals[second[0]][None], jnp.ones(self.classes, bool))
        actions, taken, best = map(jnp.stack, zip(first, second, third, strict=True))
        return actions.at[1].set(candidates[actions[1]]), taken, best

    def __call__(self, game: Game) -> tuple[Array, Array, Array]:
        """The first decision, on one candidate. It touches every weight, as `init` needs."""
        return self.decide(game, self.embed(game), game.start, jnp.zeros(1, jnp.int32), jnp.full(3, -1))


class Replay(NamedTuple):
    """Every move of training. A state is the moves of its episode so far, so none is stored."""

    moves: Int[Array, "steps 3"]
    is_made: Bool[Array, "steps"]
    rewards: Float[Array, "steps"]

    def board(self, start: Board, time: Array) -> Board:
        """The state in which the move at `time` was made."""
        turns = jnp.arange(len(start.fakes))
        is_past = turns < time % len(turns)
        times = jnp.where(is_past, time - time % len(turns) + turns, 0)
        fakes, reals, labels = self.moves[times].T
        latest = jnp.full_like(start.labels, -1).at[fakes].max(jnp.where(is_past, turns, -1))
        return Board(
            fakes, reals, is_past & self.is_made[times], jnp.where(latest < 0, start.labels, labels[latest])
        )


def q_targets(
    best: Float[Array, "batch 3"], best_next: Float[Array, "batch"], rewards: Array, is_last: Array
) -> Float[Array, "batch 3"]:
    """y = r + γ·max Q′ of the next action. Only a move's third action is rewarded, or can end an episode."""
    third = rewards + _DISCOUNT * jnp.where(is_last, 0, best_next)
    return jnp.column_stack([_DISCOUNT * best[:, 1:], third])


class _Learner(NamedTuple):
    params: PyTree
    optimizer: optax.OptState
    target: PyTree
    replay: Replay
    damage: Array


def _train_step(key: PRNGKeyArray, game: Game, time: Array, learner: _Learner) -> _Learner:
    """One ε-greedy move, and one update on a sample of the earlier moves."""
    draw_key, candidate_key = jax.random.split(key)
    params, optimizer, target, replay, before = learner
    budget, agent = game.problem.budget, Agent(game.problem.num_classes)
    coins, picks, sample = jnp.split(jax.random.uniform(draw_key, (6 + _BATCH,)), (3, 6))
    at_random = (picks * jnp.array([budget.nodes, CANDIDATES, agent.classes])).astype(jnp.int32)
    exploration = jnp.maximum(1 - _EXPLORATION_FALL * time / len(replay.moves), _LEAST_EXPLORATION)

    # One batch holds the sampled states, the present one and then the sampled states' successors.
    times = (sample * time).astype(jnp.int32)
    boards = jax.vmap(replay.board, (None, 0))(game.start, jnp.hstack([times, time, times + 1]))
    moves, candidates = replay.moves[times], game.candidates(candidate_key, 2 * _BATCH + 1)
    candidates = candidates.at[:_BATCH, 0].set(moves[:, 1])
    forced = jnp.vstack([moves.at[:, 1].set(0), jnp.where(coins < exploration, at_random, -1), moves])
    batch = boards, candidates, forced

    def decide(params: PyTree, batch: PyTree) -> PyTree:
        embedding = agent.apply(params, game, method="embed")
        return jax.vmap(functools.partial(agent.apply, params, game, embedding, method="decide"))(*batch)

    *_, best = decide(target, batch)
    is_last = (times + 1) % budget.edges == 0
    wanted = q_targets(best[:_BATCH], best[-_BATCH:, 0], replay.rewards[times], is_last)

    def loss(params: PyTree) -> tuple[Array, Array]:
        chosen, values, _ = decide(params, jax.tree.map(lambda part: part[: _BATCH + 1], batch))
        return (time > 0) * optax.squared_error(values[:_BATCH], wanted).mean(), chosen[_BATCH]

    grads, move = jax.grad(loss, has_aux=True)(params)
    params, optimizer = descend(_OPTIMIZER, params, optimizer, grads)

    turn = time % budget.edges
    board = jax.tree.map(lambda part: part[_BATCH], boards).after(turn, move)
    damage = game.damage(board)
    reward = jnp.clip(damage - jnp.where(turn == 0, game.first_damage, before), -1, 1)
    replay = jax.tree.map(
        lambda log, new: log.at[time].set(new), replay, Replay(move, board.is_made[turn], reward)
    )
    return _Learner(params, optimizer, optax.incremental_update(params, target, _TARGET_RATE), replay, damage)


def _play(key: PRNGKeyArray, game: Game, params: PyTree) -> Board:
    """The end of one greedy episode."""
    agent = Agent(game.problem.num_classes)
    embedding = agent.apply(params, game, method="embed")

    def play_turn(turn: Array, board: Board) -> Board:
        candidates = game.candidates(jax.random.fold_in(key, turn))
        move, *_ = agent.apply(params, game, embedding, board, candidates, jnp.full(3, -1), method="decide")
        return board.after(turn, move)

    return jax.lax.fori_loop(0, game.problem.budget.edges, play_turn, game.start)


@functools.partial(jax.jit, static_argnames="attack_steps")
def nipa(
    key: PRNGKeyArray,
    problem: Problem,
    *,
    attack_steps: int = INJECTION_ATTACKS["nipa"].defaults["attack_steps"],
) -> Injection:
    """Learns to choose links and labels for noisy fake nodes, and returns its most damaging greedy episode.

    Args:
      attack_steps: moves of training, each followed by an update. An episode has one move per edge.
    """
    game_key, init_key, training_key, play_key = jax.random.split(bulk_key(key), 4)
    game, period = Game.new(game_key, problem), -(-attack_steps // _ROLLOUTS)

    def step(time: Array, learner: _Learner) -> _Learner:
        return _train_step(jax.random.fold_in(training_key, time), game, time, learner)

    def run_round(index: Array, state: tuple[_Learner, Board, Array]) -> tuple[_Learner, Board, Array]:
        learner, best, most = state
        learner = jax.lax.fori_loop(
            index * period, jnp.minimum(attack_steps, (index + 1) * period), step, learner
        )
        board = _play(jax.random.fold_in(play_key, index), game, learner.params)
        damage = game.damage(board)
        return learner, *optax.tree.where(damage > most, (board, damage), (best, most))

    params = Agent(problem.num_classes).init(init_key, game)
    replay = Replay(
        jnp.zeros((attack_steps, 3), jnp.int32), jnp.zeros(attack_steps, bool), jnp.zeros(attack_steps)
    )
    start = _Learner(params, _OPTIMIZER.init(params), params, replay, jnp.float32(0))
    _, board, _ = jax.lax.fori_loop(0, _ROLLOUTS, run_round, (start, game.start, jnp.float32(-jnp.inf)))
    return Injection(*game.parts(board), labels=board.labels)

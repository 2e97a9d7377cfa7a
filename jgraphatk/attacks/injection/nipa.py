"""NIPA, node injection poisoning by hierarchical Q-learning (Sun et al., WWW 2020)."""

import functools
from typing import NamedTuple

import flax.linen as nn
import jax
import jax.numpy as jnp
import optax
from flax.training.train_state import TrainState
from jaxtyping import Array, Bool, Float, Int, PRNGKeyArray, PyTree

from jgraphatk.attacks.driver import run, train_state
from jgraphatk.attacks.injection.interface import attack
from jgraphatk.attacks.injection.nipa_environment import CANDIDATES, Environment, State
from jgraphatk.attacks.problem import Problem
from jgraphatk.graph import Injection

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
    def embed(self, env: Environment) -> tuple[Float[Array, "n+m width"], Float[Array, "n+m width"]]:
        """U + Â·M on the clean graph, and the messages M = Linear(ReLU(U)), where U is linear in X."""
        graph, m = env.problem.graph, len(env.features)
        kernel = self.param("kernel", nn.initializers.normal(1e-3), (env.features.shape[1], _WIDTH))
        own = jnp.vstack([graph.features @ kernel + self.trait_map(env.traits), env.features @ kernel])
        messages = self.message_map(nn.relu(own))
        return own + jnp.vstack([graph.adjacency.normalized() @ messages[:-m], messages[-m:]]), messages

    def decide(
        self, env: Environment, embedding: PyTree, state: State, candidates: Array, forced: Array
    ) -> tuple:
        """A move, the Q-values of its three actions, and the highest Q-values on offer at each.

        Each action is the `forced` one if that is allowed and not −1, and otherwise the best.
        """
        (base, messages), n, degrees = embedding, env.problem.num_nodes, state.degrees()
        weights = state.is_made * env.traits[state.reals, 2] * jax.lax.rsqrt(degrees + 1.0)[state.fakes]
        shares = weights[:, None]
        fakes = nn.relu(base[n:].at[state.fakes].add(shares * messages[state.reals]))
        is_end = candidates[:, None] == state.reals[None]
        reals = nn.relu(base[candidates] + is_end @ (shares * messages[n + state.fakes]))
        labels = self.label_map(jax.nn.one_hot(state.labels, self.classes).ravel())

        def act(level: int, known: list[Array], options: Array, allowed: Array) -> tuple[Array, Array, Array]:
            context = jnp.tile(jnp.hstack([fakes.mean(0), labels, *known]), (len(options), 1))
            values = self.heads[level](jnp.hstack([context, options])).ravel()
            best = jnp.where(allowed, values, -jnp.inf).argmax()
            action = jnp.where((forced[level] >= 0) & allowed[forced[level]], forced[level], best)
            return action, values[action], values[best]

        has_option = env.problem.can_link(jnp.arange(len(fakes))[:, None], candidates[None]).any(1)
        first = act(0, [], fakes, has_option & (degrees < env.problem.budget.max_degree))
        fake = first[0]
        second = act(1, [fakes[fake]], reals, state.is_open(env.problem, fake, candidates))
        third = act(2, [fakes[fake]], reals[second[0]][None], jnp.ones(self.classes, bool))
        actions, taken, best = map(jnp.stack, zip(first, second, third, strict=True))
        return actions.at[1].set(candidates[actions[1]]), taken, best

    def __call__(self, env: Environment) -> tuple[Array, Array, Array]:
        """The first decision, on one candidate. It touches every weight, as `init` needs."""
        return self.decide(env, self.embed(env), env.start, jnp.zeros(1, jnp.int32), jnp.full(3, -1))


class ReplayBuffer(NamedTuple):
    """Every move of training. A state is the moves of its episode so far, so none is stored."""

    moves: Int[Array, "steps 3"]
    is_made: Bool[Array, "steps"]
    rewards: Float[Array, "steps"]

    def state(self, start: State, time: Array) -> State:
        """The state in which the move at `time` was made."""
        turns = jnp.arange(len(start.fakes))
        is_past = turns < time % len(turns)
        times = jnp.where(is_past, time - time % len(turns) + turns, 0)
        fakes, reals, labels = self.moves[times].T
        latest = jnp.full_like(start.labels, -1).at[fakes].max(jnp.where(is_past, turns, -1))
        labels = jnp.where(latest < 0, start.labels, labels[latest])
        return State(fakes, reals, is_past & self.is_made[times], labels)


def q_targets(best: Float[Array, "batch 3"], best_next: Array, rewards: Array, is_last: Array) -> Array:
    """y = r + γ·max Q′ of the next action. Only a move's third action is rewarded, or can end an episode."""
    third = rewards + _DISCOUNT * jnp.where(is_last, 0, best_next)
    return jnp.column_stack([_DISCOUNT * best[:, 1:], third])


class _Learner(NamedTuple):
    online: TrainState
    target: PyTree  # The weights of the target network.
    replay: ReplayBuffer
    harm: Array  # After the last move of training.
    episode: State  # The end of the last greedy episode.


def _train_step(key: PRNGKeyArray, env: Environment, time: Array, learner: _Learner) -> tuple:
    """One ε-greedy move, and one update on a sample of the earlier moves."""
    draw_key, candidate_key = jax.random.split(key)
    online, target, replay, before, episode = learner
    budget, agent = env.problem.budget, Agent(env.problem.num_classes)
    coins, picks, sample = jnp.split(jax.random.uniform(draw_key, (6 + _BATCH,)), (3, 6))
    at_random = (picks * jnp.array([budget.nodes, CANDIDATES, agent.classes])).astype(jnp.int32)
    exploration = jnp.maximum(1 - _EXPLORATION_FALL * time / len(replay.moves), _LEAST_EXPLORATION)

    # One batch holds the sampled states, the present one and then the sampled states' successors.
    times = (sample * time).astype(jnp.int32)
    states = jax.vmap(replay.state, (None, 0))(env.start, jnp.hstack([times, time, times + 1]))
    moves, candidates = replay.moves[times], env.candidates(candidate_key, 2 * _BATCH + 1)
    candidates = candidates.at[:_BATCH, 0].set(moves[:, 1])
    forced = jnp.vstack([moves.at[:, 1].set(0), jnp.where(coins < exploration, at_random, -1), moves])
    batch = states, candidates, forced

    def decide(params: PyTree, batch: PyTree) -> PyTree:
        embedding = agent.apply(params, env, method="embed")
        return jax.vmap(functools.partial(agent.apply, params, env, embedding, method="decide"))(*batch)

    *_, best = decide(target, batch)
    is_last = (times + 1) % budget.edges == 0
    wanted = q_targets(best[:_BATCH], best[-_BATCH:, 0], replay.rewards[times], is_last)

    def loss(params: PyTree) -> tuple[Array, Array]:
        chosen, values, _ = decide(params, jax.tree.map(lambda part: part[: _BATCH + 1], batch))
        return (time > 0) * optax.squared_error(values[:_BATCH], wanted).mean(), chosen[_BATCH]

    (value, move), grads = jax.value_and_grad(loss, has_aux=True)(online.params)
    online = online.apply_gradients(grads=grads)

    turn = time % budget.edges
    state = jax.tree.map(lambda part: part[_BATCH], states).after(env.problem, turn, move)
    harm = env.harm(state)
    reward = jnp.clip(harm - jnp.where(turn == 0, env.first_harm, before), -1, 1)
    transition = ReplayBuffer(move, state.is_made[turn], reward)
    replay = jax.tree.map(lambda buffer, new: buffer.at[time].set(new), replay, transition)
    target = optax.incremental_update(online.params, target, _TARGET_RATE)
    return _Learner(online, target, replay, harm, episode), value


def _play(key: PRNGKeyArray, env: Environment, params: PyTree) -> State:
    """The end of one greedy episode."""
    agent = Agent(env.problem.num_classes)
    embedding = agent.apply(params, env, method="embed")

    def play_turn(turn: Array, state: State) -> State:
        candidates = env.candidates(jax.random.fold_in(key, turn))
        move, *_ = agent.apply(params, env, embedding, state, candidates, jnp.full(3, -1), method="decide")
        return state.after(env.problem, turn, move)

    return jax.lax.fori_loop(0, env.problem.budget.edges, play_turn, env.start)


@attack
def nipa(key: PRNGKeyArray, problem: Problem, *, attack_steps: int = 600) -> Injection:
    """NIPA (Sun et al. 2020): hierarchical Q-learning of links and labels for fake nodes of noisy features.

    A move chooses a fake node, its new neighbour and its label, each by its own Q-network. Unlike in the
    paper, the reward comes from one gradient step of a linear model, not from a retrained GCN.

    Args:
      key: for the attack's random draws.
      problem: the victim, the graph, the targets and the budget. It needs a `surrogate`.
      attack_steps: moves of training, each followed by an update. An episode has one move per edge.

    Returns:
      The most harmful of four greedy episodes, with labels. Its `losses` are the temporal-difference
      errors of each update.
    """
    env_key, init_key, training_key, play_key = jax.random.split(key, 4)
    env = Environment.new(env_key, problem)

    def step(time: Array, learner: _Learner) -> tuple[_Learner, Array]:
        return _train_step(jax.random.fold_in(training_key, time), env, time, learner)

    def end_round(index: Array, learner: _Learner) -> tuple[_Learner, Array]:
        episode = _play(jax.random.fold_in(play_key, index), env, learner.online.params)
        return learner._replace(episode=episode), -env.harm(episode)

    params, zeros = Agent(problem.num_classes).init(init_key, env), jnp.zeros(attack_steps)
    replay = ReplayBuffer(jnp.zeros((attack_steps, 3), int), zeros.astype(bool), zeros)
    start = _Learner(train_state(params, _OPTIMIZER), params, replay, jnp.zeros(()), env.start)
    end = run(step, start, attack_steps, end_round, -(-attack_steps // _ROLLOUTS))
    return env.injection(end.best.episode).replace(losses=end.losses)

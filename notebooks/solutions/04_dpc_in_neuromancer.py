"""Solutions to the exercises of lesson 04."""

from neuromancer.system import Node, System, SystemPreview


def band(x, low, high):
    return [x >= low, x <= high]


def move_cost(u, weight, steps, nu):
    # The library takes a mean, so the weight must make up for the number of moves.
    return weight * (steps - 1) * nu * ((u[:, 1:] == u[:, :-1]) ^ 2)


def with_integrator(policy, plant, nsteps):
    # Each node reads the slice of step k, even if an earlier node has already appended step k + 1.
    # So only "u" constrains the order: it must be written before it is read.
    nodes = [
        Node(policy, ["x", "z"], ["u"], name="policy"),
        Node(plant, ["x", "u"], ["x"], name="plant"),
        Node(lambda z, r, x: z + r - x, ["z", "r", "x"], ["z"], name="integrator"),
    ]
    return System(nodes, nsteps=nsteps)


def with_forecast(policy, plant, ahead, nsteps):
    nodes = [
        Node(policy, ["x", "d"], ["u"], name="policy"),
        Node(plant, ["x", "u", "d"], ["x"], name="plant"),
    ]
    return SystemPreview(
        nodes,
        {"d": ["policy"]},
        {"d": ahead},
        pad_mode="constant",
        pad_constant=0.0,
        nsteps=nsteps,
    )

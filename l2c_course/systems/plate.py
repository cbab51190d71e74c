"""A square plate with two inclusions of uncertain conductivity, in linear finite elements."""

from typing import Any

import numpy as np
from skfem import Basis, ElementTriP1, MeshTri
from skfem.models.poisson import laplace, mass, unit_load

from .._checks import whole_number
from ..rom import Affine, LinearQuadraticProblem
from ._origin import built_in

INCLUSIONS = [((0.1, 0.4), (0.2, 0.6)), ((0.6, 0.8), (0.4, 0.9))]  # The extent of each in y1 and in y2.


def plate_mesh(cells: int) -> MeshTri:
    """The unit square, cut into `cells` × `cells` squares of two triangles each."""
    if whole_number("cells", cells) % 10 or cells > 500:
        raise ValueError(f"cells must be a multiple of 10 from 10 to 500, found {cells!r}.")
    return MeshTri.init_tensor(*[np.linspace(0, 1, cells + 1)] * 2)


@built_in
def heated_plate(cells: int = 100) -> LinearQuadraticProblem:
    """Warm the plate from temperature 1 to 2 by the heat fluxes through its left and right edges.

    The conductivity is μ1 and μ2 in the inclusions and 1 around them. The top and bottom edges lose heat
    in proportion to their temperature. There are (cells + 1)² states.
    """
    mesh = plate_mesh(cells)
    basis, centres = Basis(mesh, ElementTriP1(), intorder=2), mesh.p[:, mesh.t].mean(axis=1).T
    inside = [((centres > box[:, 0]) & (centres < box[:, 1])).all(axis=1) for box in np.array(INCLUSIONS)]
    regions = [~(inside[0] | inside[1]), *inside]
    parts = [Basis(mesh, basis.elem, intorder=2, elements=np.flatnonzero(region)) for region in regions]
    conduction = [laplace.assemble(part) for part in parts]

    def edge(axis: int, side: int) -> Any:
        return basis.boundary(mesh.facets_satisfying(lambda y: np.isclose(y[axis], side)))

    cooling, gram = mass.assemble(edge(1, 0)) + mass.assemble(edge(1, 1)), mass.assemble(basis)
    return LinearQuadraticProblem(
        A=Affine([-conduction[0] - cooling, -conduction[1], -conduction[2]], lambda mu: [1, mu[0], mu[1]]),
        B=np.column_stack([unit_load.assemble(edge(0, side)) for side in (0, 1)]),
        initial=np.ones(basis.N),
        target=np.full(basis.N, 2.0),
        M=1.0,
        R=0.1,
        T=0.5,
        bounds=[(1, 10), (1, 10)],
        weight=gram,
        mass=gram,
    )

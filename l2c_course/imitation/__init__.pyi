from ._cloning import clone as clone
from ._labelling import Labels as Labels
from ._labelling import label as label
from ._labelling import solve_each as solve_each

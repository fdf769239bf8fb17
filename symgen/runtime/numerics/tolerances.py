"""The runtime's tolerances, by purpose. A width is about a standard error from one row."""

TINY = 1e-300
"""Keeps a divisor, or the argument of a logarithm, from zero."""
UNDERFLOW = 1e-290
"""Below it a result may have lost digits, or have been flushed to zero."""
NEAR_UNDERFLOW = 1e-280
"""The same for a result that is to be scaled further."""
LEAST_SCALE = 1e-140
"""Its square does not underflow."""
CANCELLED = 1e-4
"""A difference that is this fraction of its terms has lost too many digits to be squared."""
DIFFERENCE_STEP = 1e-5
"""For a central difference, in widths or in the transformed coordinate."""

SINGULAR = 1e-13
"""A matrix's least eigenvalue over its greatest."""
ZERO_EIGENVALUE = 1e-14
"""Of a matrix scaled to a unit diagonal."""
DEPENDENT = 1e-9
"""A singular value of constraints' unit normals, below which they are dependent."""
FEASIBLE = 1e-9
"""The relative excess over a constraint that rounding explains."""
NO_COMPONENT = 1e-6
"""An entry of a direction, over its largest, that does not count."""

LOGLIK_ROUNDING = 1e-13
"""The error of a mean log-likelihood."""
LOGLIK_EQUAL = 1e-12
"""Two maxima that differ by less are images of each other."""
LOGLIK_TIE = 1e-9
"""A smaller gain is no reason to prefer one point to another."""
LOGLIK_LEVEL = 1e-5
"""A smaller fall, over a long step, shows a likelihood that levels off."""
LOGLIK_PLATEAU = 1e-4
"""The same for a search that has not converged."""
LOGLIK_TOO_NOISY = 1e-3
"""With more error than this, no two points can be compared."""

STEP_CONVERGED = 1e-8
"""In widths: Newton's last step."""
OPTIMUM_ERROR = 1e-7
"""In widths: how far rounding may leave an estimate from the optimum."""
SAME_OPTIMUM = 1e-3
"""In widths: two ends of searches that are nearer are one."""

DROP_CONVERGED = 1e-7
"""The error of a profile log-likelihood's drop from the maximum."""
DROP_DISTINCT = 1e-6
"""Two profiles that differ by more are on different ridges."""
DROP_ROUGH = 1e-4
"""A gain in a profile that is not worth another step."""
ROOT_TOLERANCE = 1e-9
"""Relative, for the end of an interval."""

FAR_TAIL = 1e-30
"""A point with less mass is in the tail, which must add nothing to an integral that converges."""
NO_MASS = 1e-40
"""A point with less mass is left out."""
LEVEL_SLACK = 1e-13
"""The rounding of a cumulative weight or probability."""
MASS_ERROR = 1e-5
"""A rule that misses more of the total mass is not used."""
INTEGRAL_CONVERGED = 1e-10
"""Relative: two rules that agree so well need no finer one."""
INTEGRAL_ERROR = 1e-7
"""Relative: the most that an integral of a single number may be in error."""
CUBATURE_ERROR = 1e-4
"""The same over several numbers, or where a finer rule costs too much."""
ON_LATTICE = 1e-6
"""In steps: the distance from a whole number that rounding explains."""

"""The letters beyond ASCII that every writer can set as mathematics, by their usual names."""

_NAMES = (
    "alpha beta gamma delta epsilon varepsilon zeta eta theta vartheta iota kappa lambda mu nu xi pi rho "
    "sigma varsigma tau upsilon phi varphi chi psi omega "
    "Gamma Delta Theta Lambda Xi Pi Sigma Upsilon Phi Psi Omega ell"
)
LETTERS = dict(zip(_NAMES.split(), "αβγδϵεζηθϑικλμνξπρσςτυϕφχψωΓΔΘΛΞΠΣΥΦΨΩℓ", strict=True))
LETTER_NAMES = {letter: name for name, letter in LETTERS.items()}

LOOKALIKES = dict(zip("ΑΒΕΖΗΙΚΜΝΟΡΤΧοµ", "ABEZHIKMNOPTXoμ", strict=True))
"""Letters that TeX has no command for, because they look like another."""

SPELLINGS = LETTERS | LOOKALIKES | {"lamda": "λ", "Lamda": "Λ"}

"""The checked information of a family, for the verbs that use it without the sheet of `fisher`."""

from symgen.derive.information.checks import check_results
from symgen.derive.information.forms import Forms
from symgen.derive.mle import MaximumLikelihood
from symgen.solve.information.bound import bound_of
from symgen.solve.information.form import Information
from symgen.solve.information.sampling_distribution import SamplingDistributions
from symgen.solve.integrate.expectation.expectations import Expectations


class CheckedInformation:
    def __init__(self, derivation: MaximumLikelihood) -> None:
        information = Information(Expectations(derivation.write.model, derivation.checker))
        self.forms, self.regular = Forms(derivation.write, information, bound_of(information)), information.regular
        self.distributions = SamplingDistributions(information, derivation.maximum, self.forms.n)
        self.estimator = derivation.compile_information(information)
        check_results(self.forms, self.estimator, self.distributions, [])

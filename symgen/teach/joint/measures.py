"""The value of an answer that has expectations under the data and under the model, as an energy's gradient does."""

from typing import Any

from symgen.teach.evaluation import Letters
from symgen.teach.joint.evaluation import JointEvaluator, linear_parts, precise
from symgen.teach.joint.question import Unjudged
from symgen.teach.reading.tree import Node

_OUTCOME, _IS_DATA, _ROW = "#outcome", "#is_data", "#one_row"


class MeasuredEvaluator(JointEvaluator):
    """An expectation is a weighted sum over every outcome. Variables with no row's subscript average over the rows."""

    def _array(self, name: str, letters: Letters) -> Any:
        outcome = letters.get(_OUTCOME, {})
        return precise(outcome[name]) if name in outcome else super()._array(name, letters)

    def _name(self, node: Node, letters: Letters) -> Any:
        value = self._array(node.text, letters)
        return value[letters[_ROW]] if _ROW in letters and self._is_by_row(node) else value

    def _is_by_row(self, node: Node) -> bool:
        own = self._nodes.get(node.text) if node.kind == "name" else None
        return bool(own and own.plate == self._point.question.joint.rows)

    def _moment(self, node: Node, letters: Letters) -> Any:
        if node.text in ("Var", "Cov"):
            raise Unjudged("It has a variance, where only expectations are judged.")
        return self._expected(node, {**letters, _IS_DATA: node.text == "E_data"})

    def _expected(self, node: Node, letters: Letters) -> Any:
        joint, body = self._point.question.joint, node.args[0]
        if parts := linear_parts(body, frozenset(own.name for own in joint.having("data", "latent"))):
            return self.value(parts, letters)
        subscripts = [part.args[1] for part in body.walk() if part.kind == "sub" and self._is_by_row(part.args[0])]
        if joint.is_chain or not any(map(self._is_by_row, body.walk())):
            return self._over_outcomes(body, letters, 0)
        if subscripts:
            return self._over_outcomes(body, letters, int(self.value(subscripts[0], letters)) - 1)
        count = self._point.count
        return sum(self._over_outcomes(body, {**letters, _ROW: row}, row) for row in range(count)) / count

    def _over_outcomes(self, body: Node, letters: Letters, row: int) -> Any:
        assert self._point.case.measure
        if (outcomes := self._point.case.measure(letters[_IS_DATA], row)) is None:
            raise Unjudged("Its expectations could not be worked out, as the outcomes cannot be listed.")
        return sum(float(weight) * self.value(body, {**letters, _OUTCOME: own}) for weight, own in outcomes)

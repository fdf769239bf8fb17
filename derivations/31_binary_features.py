import symgen as sg

title = "Independent binary features"
remarks = (
    "Each feature is present or absent, and given the class the features are independent. Nothing else is "
    "assumed, yet the boundary comes out linear."
)
notation = {"log": "ln"}

binary_features = sg.classifier(
    sg.independent(sg.catalog.bernoulli),
    names={"p_1": "alpha", "p_2": "beta", "j": "i", "w": "lambda", "b": "lambda_0"},
)
binary_features.options.update(title="The MAP rule for binary features")

"""Fold a pipeline's steps into its last one, so that a night runs none of them.

A split on an imputed, scaled or encoded column is a split on the raw column. Where it lies there
is found by asking the fitted steps themselves. Read the modules in this order:

    steps            the kinds of step that fold, and which input each of their outputs comes from
    tracing          follow every raw column through the steps
    raw_columns      what the steps show of each raw column: its levels, its type, its NULL
    last_steps       the classifiers that fold, `sklearn_trees` among them, and their wrappers
    asking           run the steps on chosen raw values, and find where an output crosses a cut
    trees, terms     restate a forest, or a linear model, on the raw columns
    fold             all of that, in turn
"""

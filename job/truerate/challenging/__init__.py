"""A challenger against the published scores, on the same rows.

`dates` chooses the dates, `pairing` joins each one's scores and labels, `figures` describes the
pairs, and `verdict` judges them. `comparing` runs those steps.
"""

"""From a data frame with categories to a table of quantile regressions, and its plot."""

import numpy as np
import pandas as pd
from sklearn.compose import make_column_transformer
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder

from shuffleprox import ShuffleQuantileRegressor, summary

# Simulated log wages, in which schooling pays more at the top.
rng, n = np.random.default_rng(0), 20_000
people = pd.DataFrame(
    {
        "schooling": rng.integers(8, 21, n),
        "experience": rng.uniform(0, 40, n),
        "sector": pd.Categorical(rng.choice(["industry", "public", "services"], n)),
        "county": rng.integers(400, size=n),
    }
)
wage = 0.08 * people.schooling + 0.01 * people.experience - 0.1 * (people.sector == "public")
wage += rng.normal(0, 0.2, 400)[people.county] + 0.03 * people.schooling * rng.normal(size=n)

encoder = make_column_transformer(
    (OneHotEncoder(drop="first"), ["sector", "county"]),
    remainder="passthrough",
    verbose_feature_names_out=False,
)
model = make_pipeline(encoder, ShuffleQuantileRegressor([0.1, 0.25, 0.5, 0.75, 0.9]))
model.fit(people, wage)

table = summary(model, people, wage, se="ker", groups=people.county)
print(table)
print("Equal returns to schooling:", table.test_equal_slopes("schooling"))
table.plot()[0].figure.savefig("wage_table.png")
print("Saved wage_table.png")

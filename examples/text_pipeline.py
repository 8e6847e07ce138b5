"""Tune a text pipeline with GridSearchCV: which module does a paragraph describe?

The paragraphs are scikit-learn's own docstrings, so there is nothing to download.
"""

import inspect
import warnings

import matplotlib.pyplot as plt
from sklearn import cluster, datasets, linear_model, metrics
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.model_selection import GridSearchCV, GroupKFold
from sklearn.pipeline import Pipeline

from shuffleprox import ShuffleSVC

texts, labels, sources = [], [], []
for module in (cluster, datasets, linear_model, metrics):
    for name in module.__all__:
        for paragraph in (inspect.getdoc(getattr(module, name)) or "").split("\n\n"):
            if len(paragraph.split()) > 12 and ">>>" not in paragraph:
                texts.append(paragraph)
                labels.append(module.__name__)
                sources.append(name)

# The grid reaches down to models that have no weights left, which is what this warning reports.
warnings.filterwarnings("ignore", "Most rows tie at the margin")
pipeline = Pipeline([("tfidf", TfidfVectorizer()), ("svm", ShuffleSVC())])
Cs, l1_ratios = [0.03, 0.1, 0.3, 1, 3], [0.0, 1.0]
search = GridSearchCV(pipeline, {"svm__C": Cs, "svm__l1_ratio": l1_ratios}, cv=GroupKFold(3))
search.fit(texts, labels, groups=sources)
print(f"{len(texts)} paragraphs; best accuracy {search.best_score_:.3f} with {search.best_params_}")

scores = search.cv_results_["mean_test_score"].reshape(len(Cs), len(l1_ratios))
plt.semilogx(Cs, scores, "o-", label=["L2 penalty", "L1 penalty"])
plt.gca().set(xlabel="C", ylabel="Cross-validated accuracy", title="Which module is this from?")
plt.legend()
plt.savefig("text_pipeline.png")
print("Saved text_pipeline.png")

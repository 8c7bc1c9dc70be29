"""How much do trees of three depths overfit, and how much do their losses reveal of the data?"""

from itlearn import generalization
from sklearn.datasets import load_breast_cancer
from sklearn.tree import DecisionTreeClassifier

X, y = load_breast_cancer(return_X_y=True)
for depth in (1, 3, None):
    found = generalization.estimate(DecisionTreeClassifier(max_depth=depth), X, y, runs=50, rng=0)
    print(f"depth {depth}: gap {found.gap}, bound {found.bounds['loss-difference']}")

"""The paper's method alone: how near the optimum each order comes, epoch by epoch."""

from sklearn.datasets import load_digits

from shuffleprox import ConvergenceDisplay, ShuffleL1Regressor

X, y = load_digits(return_X_y=True)
model = ShuffleL1Regressor(tol=None, max_iter=200, learning_rate="invsqrt")
orders = ["rr", "ss", "ig", "gd", "iid", "grab"]
display = ConvergenceDisplay.from_orders(model, X, y, orders, seeds=5, slopes="convex")

for line in display.lines_:
    print(f"{line.get_label():>4}: F - F* = {line.get_ydata()[-1]:.1e}")
display.ax_.set_title("Least absolute deviations on the digits")
display.figure_.savefig("compare_orders.png", dpi=90)

"""DNN-FM's precision matrix, with no backtest: python strategies/precision_matrix.py"""

from backtest.data.demo import demo_panel
from backtest.sklearn import CovarianceEstimator

panel = demo_panel()
excess = panel.returns.sub(panel.factors["RF"], axis=0).tail(120)

model = CovarianceEstimator("dnn-fm").fit(excess, factors=panel.factors[["Mkt-RF", "SMB", "HML"]])
print(model.precision_.round(1))

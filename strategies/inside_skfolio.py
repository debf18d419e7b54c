"""DNN-FM as the covariance of a skfolio portfolio: python strategies/inside_skfolio.py"""

from skfolio.optimization import MeanRisk
from skfolio.prior import EmpiricalPrior

from backtest.data.demo import demo_panel
from backtest.skfolio import CovarianceEstimator

panel = demo_panel()
excess = panel.returns.sub(panel.factors["RF"], axis=0).tail(120)

covariance = CovarianceEstimator("dnn-fm", factors=panel.factors[["Mkt-RF", "SMB", "HML"]])
model = MeanRisk(prior_estimator=EmpiricalPrior(covariance_estimator=covariance), min_weights=None).fit(excess)
print(dict(zip(excess.columns, model.weights_.round(3).tolist(), strict=True)))

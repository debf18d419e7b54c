"""What a comparison shows, in plain words."""

import math

import pandas as pd


def finding(rows: pd.DataFrame, top: int | None, baseline: str, is_net: bool, costs: str) -> list[str]:
    """Sentences for one period and size. The first is the headline."""
    suffix = "_net" if is_net else ""
    table, first = rows.set_index("strategy"), rows.iloc[0]
    sd, sharpe = table[f"sd{suffix}"], table[f"sr{suffix}"]
    if sd.isna().all():
        return ["One month is too little to measure risk."]
    best, basis = str(sd.idxmin()), f"after costs of {costs} bp" if is_net else "before costs"
    held = "every eligible asset" if top is None else f"the {top} largest assets"
    sentences = [
        f"{best} had {'the lowest risk: ' * (len(sd) > 1)}an annual standard deviation of {sd[best]:.1%}.",
        f"That is {basis}, holding {held}, over {first['months']} months from {first['first']} to {first['last']}.",
    ]
    if baseline in sd and best != baseline:
        p = table[f"p_sd{suffix}_holm"][best]
        verdict = "more than noise" if p < 0.05 else "within what noise could produce"
        tested = "" if math.isnan(p) else f", a gap that is {verdict} (Holm-adjusted p = {p:.3f})"
        sentences.append(f"It is {1 - sd[best] / sd[baseline]:.1%} below the {sd[baseline]:.1%} of {baseline}{tested}.")
    if table["in_mcs"].isna().all():
        sentences.append("The period is too short to test whether any gap is more than noise.")
    elif tied := [str(name) for name in sd.sort_values().index if table["in_mcs"][name] and name != best]:
        sentences.append(f"At 90% confidence, any of these could be as good: {', '.join(tied)}.")
    elif len(sd) > 1:
        sentences.append("At 90% confidence, no other strategy is as good.")
    if len(sd) > 1 and sharpe.notna().any():
        sentences.append(f"The highest Sharpe ratio {basis} was {sharpe.max():.2f}, by {sharpe.idxmax()}.")
    return sentences

"""Tables that users keep themselves: holdings, weights, limits, lists of assets, attributes and members."""

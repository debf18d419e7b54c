"""`risk`: the forecast risk of given holdings, and where it comes from."""

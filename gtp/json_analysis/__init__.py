"""A server for KataGo's JSON analysis protocol, which KaTrain and other analysis tools use."""

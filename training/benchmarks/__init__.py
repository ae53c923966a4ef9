"""The measurements of `go-engine bench`, and the scripts behind docs/figures.md, which docs/speed.md lists."""

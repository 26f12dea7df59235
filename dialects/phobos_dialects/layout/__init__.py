"""The mathematics of layouts, with no IR: who holds an element, where it is, what it costs."""

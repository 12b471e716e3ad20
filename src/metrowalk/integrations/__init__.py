"""`sample` inside other frameworks. Each module needs its framework, which is an optional extra."""

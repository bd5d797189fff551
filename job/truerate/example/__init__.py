"""The example projects that `init` and `demo` write."""

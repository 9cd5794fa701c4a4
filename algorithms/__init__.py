"""One script per method. A new file here is found by `fewlabels train` and by the tests."""

"""From a pile of images to labels: what to label next, and what is wrong with the pile."""

"""From a pile of images to labels: `Pile`, its record, its app, and what is wrong with a pile."""

"""Growing one tree. Start with `grower`, which makes every decision; the engines do the work on rows."""

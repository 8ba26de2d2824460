"""What makes nested calls: the workflow runner and the delegation loop."""

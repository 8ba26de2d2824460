"""What every layer shares: values, settings, limits, errors and the path guard."""

"""Take a plan's nodes through Generate, Build and Validate, at all their sites."""

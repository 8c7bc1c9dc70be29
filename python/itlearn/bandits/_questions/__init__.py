"""What is asked about the arms."""

"""Text, plots and reports of finished results."""
